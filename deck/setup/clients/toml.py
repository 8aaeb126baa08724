"""Adds one table to a TOML file, and keeps its comments and layout."""

import re
import tomllib
from collections.abc import Mapping

from deck.lock.document import DocumentError


def with_entry(text: str, table: str, name: str, entry: Mapping[str, object]) -> str:
    """Raises DocumentError."""
    import tomlkit

    try:
        known = tomllib.loads(text).get(table, {})
    except (ValueError, RecursionError) as cause:
        reason, _, place = str(cause).partition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", place)) else None
        raise DocumentError(
            "bad_syntax", f"This is not TOML: {reason}.", "Mend it.", line
        ) from None
    if not isinstance(known, dict):
        raise DocumentError("bad_value", f"{table} is not a table.", f"Write [{table}.NAME].")
    if name in known:
        return text
    document = tomlkit.parse(text)
    if isinstance(inline := document.get(table), tomlkit.items.InlineTable):
        inline[name] = entry  # A later header cannot add to it.
        return tomlkit.dumps(document)
    # At the very end, where it cannot come between a comment and the table that it is about.
    gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
    return text + gap + tomlkit.dumps({table: {name: entry}})
