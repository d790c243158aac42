"""The ComfyUI nodes. Whatever is slow to import is imported when a node runs."""
