"""From a picture as it was saved to the square that the encoder sees, and its edges."""
