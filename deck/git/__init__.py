"""Runs git and ssh-keygen."""
