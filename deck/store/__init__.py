"""Reads, writes and watches run directories and the user's own files."""
