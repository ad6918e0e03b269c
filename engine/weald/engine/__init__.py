"""From a caller's rows to a forest's answers."""
