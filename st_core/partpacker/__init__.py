"""The three networks, and their checkpoints."""
