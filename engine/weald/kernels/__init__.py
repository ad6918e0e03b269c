"""numba code: arrays in, arrays out. No bounds are checked, so callers must prove them."""
