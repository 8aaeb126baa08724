"""Checks a weave in this user's mirror. Its journal only says where to look."""
