"""Stubs for weald.v1, generated from proto/ by `make stubs`."""
