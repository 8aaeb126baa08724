"""The rules for git commands. Each raises Denial to object."""
