"""Procedures and personas, and the one machine that runs them."""
