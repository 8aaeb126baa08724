"""Runs gates in a throwaway checkout and signs what happened."""
