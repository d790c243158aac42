"""The quick ways to do the networks' arithmetic, and how one is chosen for the card at hand."""
