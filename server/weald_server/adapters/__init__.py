"""The transports. Each turns its requests into calls on the core, and errors into statuses."""
