"""Counts that can be added up between processes, and their exposure to Prometheus."""
