"""CUDA kernels. Each has a twin in plain torch, kept with the code that uses it, and a `Switch` between the two."""
