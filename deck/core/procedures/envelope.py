"""The worker's text forms: a packet, `<RESULT>`, `<ESCALATION>` and `[NEED_CONTEXT: …]`."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from deck.core.procedures.model import Schema

NEED_CONTEXT = "NEED_CONTEXT"
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_NOTHING = ("", "none", "n/a", "nothing", "-")


def read_envelope(tag: str, response: object, schema: Schema) -> object:
    """Fields from text that holds the tag. Anything else is left as it is."""
    fields: Mapping[str, Schema] = schema.get("properties", {})
    text = response
    if isinstance(response, dict) and len(response) == 1:
        [(name, text)] = response.items()
        if name in fields and not (isinstance(text, str) and tag in text):
            return response
    if not isinstance(text, str) or not fields or text.lstrip().startswith("{"):
        return response
    first = next(iter(fields))
    if body := _last_body(tag, text):
        if body.lstrip().startswith("{"):
            return body
        found = _sections(body, fields, r"[-*#\s]{0,8}", r"\**:\**")
        return _typed(found, fields) if found else {first: body.strip()}
    if need := re.search(rf"\[{NEED_CONTEXT}:(.*)\]", text[:20_000], re.DOTALL):
        if "status" in fields:
            return {"status": "needs_context", "remaining": need[1].strip()}
        return {first: need[1].strip()}
    return {first: text} if isinstance(response, str) and "status" not in fields else response


def read_packet(packet: object, fields: Mapping[str, Schema]) -> dict[str, Any]:
    """Parameters from one object, or from text with a heading or a label for each."""
    if isinstance(packet, dict):
        return packet
    found = _sections(
        packet if isinstance(packet, str) else "", fields, r"[#*\s]{0,8}", r"\**(:|$)"
    )
    return _typed(found, fields)


def _last_body(tag: str, text: str) -> str:
    """An agent may quote the empty form before it fills one in."""
    start = text.rfind(f"<{tag}>")
    return "" if start < 0 else text[start + len(tag) + 2 :].partition(f"</{tag}>")[0]


def _sections(text: str, names: Iterable[str], before: str, after: str) -> dict[str, list[str]]:
    by_word = {name.lower(): name for name in names}
    label = re.compile(f"{before}({'|'.join(map(re.escape, by_word))}){after}", re.IGNORECASE)
    found: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in text.splitlines():
        if (match := label.match(line.rstrip())) and (word := match[1].lower()) in by_word:
            lines = found.setdefault(by_word[word], [])
            line = line[match.end() :]
        lines.append(line)
    return found


def _typed(found: dict[str, list[str]], fields: Mapping[str, Schema]) -> dict[str, Any]:
    typed: dict[str, Any] = {}
    for name, lines in found.items():
        text = "\n".join(lines).strip()
        if fields[name].get("type") == "array":
            typed[name] = _items(text)
        elif "enum" in fields[name]:
            typed[name] = text.strip("`*\"'[]. ").lower()
        elif text:
            typed[name] = text
    return typed


def _items(text: str) -> list[str]:
    """A JSON list, `[a, b]`, `a, b`, or one item a line."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    if isinstance(parsed, list) and all(isinstance(each, str) for each in parsed):
        return parsed
    if text.startswith("[") and text.endswith("]"):
        items = re.split(r"[,\n]", text[1:-1])
    else:
        items = text.split("\n") if "\n" in text or _BULLET.match(text) else text.split(",")
    bare = (_unquoted(_BULLET.sub("", item).strip()) for item in items)
    return [item for item in bare if item.lower() not in _NOTHING]


def _unquoted(item: str) -> str:
    return item[1:-1] if len(item) > 1 and item[0] == item[-1] and item[0] in "`\"'" else item
