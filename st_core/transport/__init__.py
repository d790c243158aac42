"""The optimal-transport gate. Shapes: B pictures, N volumes, L patches on a square grid, W channels."""
