"""Stable names for values."""

import hashlib
import json


def canonical(value: object) -> bytes:
    """The same bytes for the same JSON value: sorted keys, no spaces, ASCII."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(value: object) -> str:
    """SHA-256 in hex, of bytes as they are or of anything else as canonical JSON."""
    return hashlib.sha256(value if isinstance(value, bytes) else canonical(value)).hexdigest()
