"""glTF 2.0, read and written here: docs/importing.md says why no library does it."""
