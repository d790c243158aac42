"""From fields to a scene of closed parts, and the scene's edits."""
