"""What can be learned from a forest besides its predictions."""
