"""From a field to its surface, and from that to parts."""
