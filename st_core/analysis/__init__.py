"""Looking inside: metrics, the clustering probe, and pictures of the routing."""
