"""A terminal control deck for the person who answers for what coding agents do."""

__version__ = "0.1.0"
__all__ = ["__version__"]
