"""The story that `weald demo` tells: months at a simulated hospital, in seconds."""
