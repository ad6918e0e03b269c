"""The Weald server and the `weald` command."""
