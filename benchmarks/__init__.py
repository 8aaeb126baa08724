"""Measurements, not tests: `make bench` prints them, and docs/performance.md keeps them."""
