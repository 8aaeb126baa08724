"""Works a task out afresh in the mirror: its patch, its commit and its faults."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from deck.assess.project import Project
from deck.core.diagnostics import DeckError
from deck.core.merging import Assessment, Candidate, Gap
from deck.core.procedures.course import Course
from deck.core.remarks import SHOWN, remarks_in
from deck.core.tasks import gaps
from deck.core.tasks.handoff import Handoff
from deck.core.tasks.records import Snapshot
from deck.core.tasks.snapshots import text_of
from deck.core.text import one_line
from deck.git.apply import apply_patch
from deck.git.blobs import read_texts
from deck.git.diff import list_changes
from deck.git.mirror import Mirror


def examine(
    project: Project, course: Course, snapshot: Snapshot, tips: Mapping[str, str]
) -> Handoff:
    """All but the check. `tips` are the branches that may have left the snapshot behind."""
    handoff = Handoff(snapshot, course.receipt, course.received_at, course.ending is not None)
    try:
        project.mirror.fetch(project.local, [snapshot.repo.commit_sha])
        handoff = _with_patch(project.mirror, handoff)
    except DeckError as cause:
        return replace(handoff, problem=cause.diagnostic)
    with contextlib.suppress(DeckError):
        project.mirror.fetch(project.local, tips.values())
        return replace(handoff, hints=tuple(_overtaken(project.mirror, handoff, tips)))
    return handoff


def _with_patch(mirror: Mirror, handoff: Handoff) -> Handoff:
    snapshot, receipt, pinned = handoff.snapshot, handoff.receipt, handoff.snapshot.repo.commit_sha
    faults = [*gaps.of_snapshot(snapshot, _targets(mirror, snapshot, pinned))]
    faults += gaps.of_binding(snapshot, receipt) if receipt else ()
    if faults or receipt is None:
        return replace(handoff, faults=tuple(faults))
    patched = _patched(mirror, pinned, receipt.claims.patch or "", _message(snapshot))
    if isinstance(patched, str):
        return replace(handoff, faults=(gaps.not_applied(snapshot, patched),))
    faults += gaps.of_patch(snapshot, receipt, patched.changes)
    return replace(handoff, faults=tuple(faults), patched=patched)


@lru_cache(maxsize=512)
def _patched(mirror: Mirror, pinned: str, patch: str, message: str) -> Assessment | str:
    """The change, or why the patch does not apply."""
    head = pinned
    if patch:
        applied = apply_patch(mirror.git, pinned, patch, message)
        if applied.commit is None:
            return applied.complaint[:300].removesuffix(".")
        head = applied.commit
    tree = mirror.tree_of(head)
    changes = list_changes(mirror.git, pinned, tree) if patch else ()
    texts = read_texts(mirror.git, changes)
    remarks = (
        remark
        for each in changes
        for remark in remarks_in(
            each.path, texts.get(each.new_blob) or texts.get(each.old_blob, "")
        )
        if remark.tag in SHOWN
    )
    candidate = Candidate("", "", pinned, head, tree)
    return Assessment("", candidate, changes=changes, remarks=tuple(remarks)[:500])


def _message(snapshot: Snapshot) -> str:
    subject = one_line(snapshot.failure.message.strip()[:200]) or snapshot.failure.file_rel
    return f"Fix: {one_line(subject)}\n\nTask-Snapshot: {snapshot.true_hash}\n"


def _overtaken(mirror: Mirror, handoff: Handoff, tips: Mapping[str, str]) -> Iterator[Gap]:
    snapshot, pinned = handoff.snapshot, handoff.snapshot.repo.commit_sha
    for branch, tip in tips.items():
        if tip == pinned or not mirror.is_ancestor(pinned, tip):
            continue
        now = _targets(mirror, snapshot, tip)
        # The worker may have committed the very fix that it hands in.
        fixed = _targets(mirror, snapshot, handoff.commit or pinned)
        if paths := [path for path in gaps.drifted(snapshot, now) if now[path] != fixed[path]]:
            yield gaps.overtaken(snapshot, branch, paths)
            return


def _targets(mirror: Mirror, snapshot: Snapshot, commit: str) -> gaps.Texts:
    found = {each.path_rel: mirror.read_file(commit, each.path_rel) for each in snapshot.targets}
    return {path: None if data is None else text_of(data) for path, data in found.items()}
