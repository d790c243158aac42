"""A scene as files. docs/exports.md describes each format."""
