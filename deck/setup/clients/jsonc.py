"""Adds one entry to JSON that may hold comments and trailing commas. It only ever inserts."""

import json
import re
from collections.abc import Mapping

from deck.lock.document import DocumentError

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|(?<=[^\s,\[{{])\s*,(?=\s*[\]}}])")
_BETWEEN = re.compile(r"[\s:,]*")
_DECODER = json.JSONDecoder()


def with_entry(text: str, table: str, name: str, entry: Mapping[str, object]) -> str:
    """Raises DocumentError."""
    if not _blanked(_COMMENT, text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    bare = _blanked(_COMMENT, text)
    plain = _blanked(_TRAILING_COMMA, bare)
    try:
        whole = json.loads(plain)
    except json.JSONDecodeError as cause:
        message = f"This is not JSON: {cause.msg.removesuffix(' at')}."
        raise DocumentError("bad_syntax", message, "Mend it.", cause.lineno) from None
    except (ValueError, RecursionError):
        raise DocumentError(
            "bad_syntax", "This JSON is too deep or too large.", "Mend it."
        ) from None
    if not isinstance(whole, dict) or not isinstance(whole.get(table, {}), dict):
        raise DocumentError("bad_value", "It has another shape.", f'Write {{"{table}": {{}}}}.')
    if name in whole.get(table, {}):
        return text
    found = re.search(r'^([ \t]+)"', bare, re.MULTILINE)
    unit = found[1] if found else "  "
    member = _member(name, [f'"{key}": {json.dumps(value)}' for key, value in entry.items()], unit)
    if table in whole:
        return _appended(text, bare, _close_of(plain, table), member, unit, unit)
    return _appended(text, bare, plain.rindex("}"), _member(table, [member], unit), "", unit)


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Spaces in place of what matches outside strings, so that every offset still holds."""
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _close_of(plain: str, key: str) -> int:
    """Where the object under `key` closes. Of two such keys, readers take the last."""
    closes, end = {}, plain.index("{") + 1
    while plain[at := _skip(plain, end)] != "}":
        name, end = _DECODER.raw_decode(plain, at)
        _, end = _DECODER.raw_decode(plain, _skip(plain, end))
        closes[name] = end - 1
    return closes[key]


def _skip(plain: str, at: int) -> int:
    found = _BETWEEN.match(plain, at)
    return found.end() if found else at


def _member(name: str, fields: list[str], unit: str) -> str:
    inner = ",\n".join(fields).replace("\n", f"\n{unit}")
    return f'"{name}": {{\n{unit}{inner}\n}}'


def _appended(text: str, bare: str, close: int, member: str, margin: str, unit: str) -> str:
    """The comma goes after the last value, and the member after any comment that follows it."""
    last, end = len(bare[:close].rstrip()), len(text[:close].rstrip())
    comma = "" if bare[last - 1] in "{," else ","
    added = f"\n{member}".replace("\n", f"\n{margin}{unit}")
    before_close = "" if "\n" in text[end:close] else f"\n{margin}"
    return f"{text[:last]}{comma}{text[last:end]}{added}{before_close}{text[end:]}"
