"""The block in AGENTS.md. Only what lies between its markers is deck's to change."""

import re

from deck.lock.document import DocumentError

BEGIN, END = "<!-- deck:begin -->", "<!-- deck:end -->"
BLOCK = f"""\
{BEGIN}
## Working with deck

A human reviewer lands every change here, through deck's MCP server.

- Commit on a branch of your own. Never merge into or push to a protected branch.
- When the branch is ready, call `request_merge` (without MCP: `deck request BRANCH`). Claim only
  checks that you ran. After a failed gate or feedback, commit the fix and ask again.
- For a review, audit, release or other routine job, call `list_procedures`, then `start_run`.
  Choose only from the status's `nextOptions`, with `submit_decision`.
- When `waitingOn` is `human`, tell your user the `runId` and stop. Do not look for a way round.
- `list_runs` shows what reviewers said about earlier work on a file or subject.
{END}"""
# On a line of its own: prose may mention a marker.
_MARKER = re.compile(rf"^[ \t]*({BEGIN}|{END})[ \t\r]*$", re.MULTILINE)


def with_block(text: str) -> str:
    """Raises DocumentError."""
    markers = list(_MARKER.finditer(text))
    if not markers:
        gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
        return f"{text}{gap}{BLOCK}\n"
    if [each[1] for each in markers] != [BEGIN, END]:
        line = text.count("\n", 0, markers[-1].start()) + 1
        advice = f"Keep one {BEGIN}, then one {END}."
        raise DocumentError("bad_syntax", "The markers do not pair up.", advice, line)
    return text[: markers[0].start(1)] + BLOCK + text[markers[1].end(1) :]
