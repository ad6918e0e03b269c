"""numba code: arrays in, arrays out. No bounds are checked, so callers must prove them."""

from weald.kernels.notice import announce_compiling

announce_compiling()
