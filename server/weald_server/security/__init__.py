"""Who may do what. docs/security.md describes it."""
