"""Dialogs. None opens unasked."""
