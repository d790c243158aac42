"""The code that made the mini model. docs/mini-model.md gives the commands."""
