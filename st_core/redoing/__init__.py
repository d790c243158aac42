"""Sampling some of a scene's parts again, while the rest stay as they are."""
