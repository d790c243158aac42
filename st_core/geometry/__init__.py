"""Parts, their paint, and operations on them. Nothing here knows of scenes or files."""
