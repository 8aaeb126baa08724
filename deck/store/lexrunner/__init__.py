"""Shows LexRunner workspaces, view-only."""
