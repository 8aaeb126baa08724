"""`deck audit`."""

from argparse import Namespace
from pathlib import Path

from deck.assess.project import Project
from deck.assess.verdicts import Entry
from deck.cli.output import emit, say, table
from deck.core.diagnostics import DeckError
from deck.core.text import count
from deck.store.workspace import require_workspace


def run(args: Namespace) -> int:
    forge = Project(require_workspace(Path.cwd())).read_forge(fresh=True)
    if forge.problem:
        raise DeckError(forge.problem)
    audit = forge.audit
    if args.json:
        alarms = [
            {"code": each.code, "branch": each.branch, "message": each.message}
            for each in audit.alarms
        ]
        commits = [_json(entry) for entry in audit.entries]
        emit({"ok": not alarms, "commits": commits, "alarms": alarms, "cleared": audit.cleared})
        return 1 if alarms else 0
    table([(entry.commit[:12], entry.branch, _verdict(entry)) for entry in audit.entries])
    for each in audit.cleared:
        what = each["code"].replace("_", " ")
        say(f"{what} ({each['subject']}): acknowledged by {each['acknowledgedBy']}")
    for alarm in audit.alarms:
        say(f"ALARM: {alarm.message}")
    approved = sum(entry.approved for entry in audit.entries)
    say(f"{approved} of {count(len(audit.entries), 'commit')} since the anchor approved.")
    if audit.alarms:
        say("Look into each alarm, then acknowledge it in the deck with !.")
    return 1 if audit.alarms else 0


def _json(entry: Entry) -> dict[str, object]:
    return {
        "commit": entry.commit,
        "approved": entry.approved,
        "reviewer": entry.reviewer,
        "branch": entry.branch,
        "runId": entry.run,
        "reason": entry.reason,
        "acknowledgedBy": entry.acknowledged_by,
    }


def _verdict(entry: Entry) -> str:
    if entry.approved:
        return f"approved by {entry.reviewer}"
    seen = f"; acknowledged by {entry.acknowledged_by}" if entry.acknowledged_by else ""
    return f"NOT APPROVED: {entry.reason}{seen}"
