"""Where a picture meets parts."""
