"""What a reviewer does on GitHub."""
