"""A reply or a refusal, as a client gets it: structured content, and the same JSON as text."""

import json
import re
from collections.abc import Sequence

from mcp.types import CallToolResult, TextContent

from deck.core.bounds import bounded
from deck.core.diagnostics import Diagnostic
from deck.core.shapes import Json

_SURROGATE = re.compile("[\ud800-\udfff]")


def reply(value: Json, *, is_error: bool = False) -> CallToolResult:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if not text.isascii() and _SURROGATE.search(text):
        # A file name need not be UTF-8, and the transport dies of what it cannot encode.
        text = _SURROGATE.sub("\ufffd", text)
        value = json.loads(text)
    content = TextContent(type="text", text=text)
    return CallToolResult(content=[content], structured_content=value, is_error=is_error)


def refusal(diagnostics: Sequence[Diagnostic], run_id: object) -> CallToolResult:
    about = {"runId": run_id[:100]} if isinstance(run_id, str) else {}
    found = [bounded(each.to_json(), 3_000) for each in diagnostics[:10]]
    return reply({**about, "diagnostics": found}, is_error=True)
