"""What the overview says of a pull request."""

from textual.content import Content

from deck.core.merging import Assessment
from deck.ui.views.ink import MUTED, WARN, heading, ink, label, prose

_DESCRIPTION_ROWS = 30


def notes(merge: Assessment | None, width: int) -> list[Content]:
    said = merge.pull.notes if merge and merge.pull and not merge.merged_as else ()
    return [row for note in said for row in prose(note, width, lead=label("△ note", 12))]


def unapproved(merge: Assessment, width: int) -> list[Content]:
    """For one that GitHub has merged with no approval that matches."""
    said = merge.pull.notes if merge.pull and merge.pull.flaw else ()
    return [row for note in said for row in prose(note, width, WARN, lead=ink("▲ ", WARN))]


def description(merge: Assessment | None, width: int) -> list[Content]:
    if not (merge and merge.pull and (body := merge.pull.record.body.strip())):
        return []
    rows = prose(body[:8000].replace("\r\n", "\n"), width, MUTED)
    more = [ink("… the rest is on GitHub", MUTED)] if len(rows) > _DESCRIPTION_ROWS else []
    return [heading("The author says"), *rows[:_DESCRIPTION_ROWS], *more]


def facts(merge: Assessment | None) -> dict[str, str]:
    if merge is None or merge.pull is None:
        return {}
    pull = merge.pull.record
    return {"author": pull.author, "labels": ", ".join(pull.labels), "page": pull.url}
