"""Installs the tool-call hook in a client's settings, and tries it."""
