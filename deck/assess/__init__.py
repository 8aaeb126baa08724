"""Reads the forge into a private mirror, and judges each request once for every surface."""
