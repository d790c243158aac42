"""What simulators need to know of a scene, worked out once for every format."""
