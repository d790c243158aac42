"""Sizes past which a request is refused at once. docs/troubleshooting.md lists them."""

MAX_PICTURE_PIXELS = 256_000_000
MAX_RESOLUTION = 1024
MAX_TOKENS = 16384
MAX_BATCH = 64
MAX_LABELS = 256  # in one map of objects
MAX_SURFACE_CELLS = 16_000_000
# Of a 3D file. A mesh counts each time that it is placed.
MAX_LOADED_FACES = 64_000_000
MAX_LOADED_PARTS = 100_000
MAX_TEXTURE_PIXELS = 8192 * 8192
