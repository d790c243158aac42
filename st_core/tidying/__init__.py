"""Mending what generation gets wrong, and sizing the result. It knows parts, and no Scene and no file."""
