"""Works out what an agent needs to know about the repository for one step."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from pydantic.alias_generators import to_camel

from deck.core.diagnostics import DeckError
from deck.core.procedures.model import ContextName
from deck.core.shapes import Json
from deck.engine.context import changes, contents, history, imports, risks, runs, searches
from deck.engine.context.scene import Scene, Snapshot, UnknownError
from deck.engine.context.section import Section, fitted

__all__ = ["SOURCES", "Scene", "gather"]

SOURCES: dict[ContextName, Callable[[Snapshot], Section]] = {
    "diff": changes.diff,
    "changed_files": changes.changed_files,
    "branch_commits": history.branch_commits,
    "recent_commits": history.recent_commits,
    "commits_since_tag": history.commits_since_tag,
    "tags": history.tags,
    "branches": history.branches,
    "hotspots": history.hotspots,
    "layout": contents.layout,
    "readme": contents.readme,
    "contributing": contents.contributing,
    "changelog": contents.changelog,
    "manifests": contents.manifests,
    "licences": contents.licences,
    "imports": imports.imports,
    "todos": searches.todos,
    "mentions": searches.mentions,
    "risky_lines": risks.risky_lines,
    "risky_changes": risks.risky_changes,
    "failing_tests": runs.failing_tests,
    "gated_commit": runs.gated_commit,
    "open_runs": runs.open_runs,
}
_ROOM = 19_500  # characters of JSON, just under what a status allows its context
_SECONDS_EACH, _SECONDS_IN_ALL = 4, 10


def gather(names: Iterable[ContextName], scene: Scene, beside: Json | None = None) -> Json:
    """In the room that `beside` leaves. What cannot be worked out says why, and raises nothing."""
    snap, sections = Snapshot(scene), {}
    end = time.monotonic() + _SECONDS_IN_ALL
    for name in dict.fromkeys(names):
        snap.deadline, snap.partial = min(time.monotonic() + _SECONDS_EACH, end), False
        try:
            section = SOURCES[name](snap)
        except (UnknownError, DeckError, OSError) as cause:
            section = Section(f"Not available. {str(cause)[:300]}")
        sections[to_camel(name)] = replace(section, partial=snap.partial)
    return fitted(sections, max(_ROOM - len(json.dumps(beside)), _ROOM // 2))
