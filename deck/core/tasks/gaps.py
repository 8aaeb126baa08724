"""Gaps between a snapshot, a receipt and what deck finds for itself."""

from collections.abc import Iterator, Mapping, Sequence

from deck.core.changes import FileChange
from deck.core.contract_hash import contract_hash
from deck.core.gaps.results import Change, matching, misreported, out_of_scope
from deck.core.gates import GateResult
from deck.core.merging import Gap
from deck.core.tasks.records import Receipt, Snapshot
from deck.core.text import listed

Texts = Mapping[str, str | None]  # of the targets at one commit; None where there is no such file


def unreadable_snapshot() -> Gap:
    message = "The run's snapshot is no longer a TaskSnapshot. Create the task again."
    return Gap("snapshot_altered", "blocking", message)


def of_snapshot(snapshot: Snapshot, pinned: Texts) -> Iterator[Gap]:
    if snapshot.true_hash != snapshot.snapshot_hash:
        yield Gap(
            "snapshot_altered",
            "blocking",
            "The snapshot was changed after its hash was taken. Create the task again.",
            claim=f"it hashes to {_brief(snapshot.snapshot_hash)}",
            evidence=f"it hashes to {_brief(snapshot.true_hash)}",
        )
    unhashed = [t.path_rel for t in snapshot.targets if contract_hash(t.hunk) != t.hunk_sha256]
    if paths := list(dict.fromkeys([*unhashed, *drifted(snapshot, pinned)])):
        commit = snapshot.repo.commit_sha[:7]
        yield Gap(
            "hunk_drift",
            "blocking",
            f"The snapshot's hunk of {listed(paths)} is not what {commit} holds."
            " Create the task again.",
            claim=f"the hunk is from {commit}",
            evidence=f"{listed(paths)} differs there",
        )


def drifted(snapshot: Snapshot, texts: Texts) -> list[str]:
    """The targets whose hunk is not in these files."""
    found = ((each, texts[each.path_rel]) for each in snapshot.targets)
    return [each.path_rel for each, text in found if text is None or each.hunk not in text]


def overtaken(snapshot: Snapshot, branch: str, paths: Sequence[str]) -> Gap:
    """Nobody's fault, and a merge runs its own gates. So it only advises."""
    commit = snapshot.repo.commit_sha[:7]
    return Gap(
        "hunk_drift",
        "hint",
        f"{listed(paths)} has changed on {branch} since {commit}, where the patch is checked.",
        claim=f"{listed(paths)} is as at {commit}",
        evidence=f"{branch} has changed it",
    )


def of_binding(snapshot: Snapshot, receipt: Receipt) -> Iterator[Gap]:
    if receipt.task_id != snapshot.task_id:
        said, real = f"task {receipt.task_id[:200]}", f"task {snapshot.task_id}"
    elif receipt.snapshot_hash != snapshot.snapshot_hash:
        said, real = receipt.snapshot_hash[:80] or "no hash", snapshot.snapshot_hash[:80]
    else:
        return
    message = "The receipt answers another snapshot. Copy task_id and snapshot_hash from this one."
    yield Gap("snapshot_mismatch", "blocking", message, claim=said, evidence=real)


def not_applied(snapshot: Snapshot, complaint: str) -> Gap:
    commit = snapshot.repo.commit_sha[:7]
    message = f"The patch does not apply to {commit}: {complaint}."
    return Gap("patch_not_applied", "blocking", message, f"a patch for {commit}", complaint)


def of_patch(snapshot: Snapshot, receipt: Receipt, changes: Sequence[FileChange]) -> Iterator[Gap]:
    """A rename writes under both names, and may be reported under the new one alone."""
    new = frozenset(each.path for each in changes)
    paths = new | {each.old_path for each in changes}
    denied = sorted(matching(paths, snapshot.scope.deny_globs))
    if denied:
        yield Gap(
            "path_denied",
            "blocking",
            f"The patch touches {listed(denied)}, which the snapshot's deny_globs bar.",
            claim=f"may not change {listed(snapshot.scope.deny_globs)}",
            evidence=f"changed {listed(denied)}",
            path=denied[0],
        )
    yield from out_of_scope(paths.difference(denied), snapshot.writable)
    # Whoever gives up may name the files that they tried, and hand in nothing.
    if receipt.claims.success or receipt.claims.patch:
        yield from misreported(receipt.claims.files_touched, Change(paths, new), by="patch")


def of_outcome(
    snapshot: Snapshot, receipt: Receipt, check: GateResult, *, sound: bool
) -> Iterator[Gap]:
    """`sound`: there is no other fault, so a pass would verify the task."""
    command = listed([snapshot.verification.cmd.strip()])
    if receipt.claims.success and check.status in ("fail", "timeout"):
        yield Gap(
            "claim_contradicted",
            "blocking",
            f"The receipt claims success, but `{command}` did not pass. {check.reason}",
            claim=f"success, with {receipt.claims.confidence} confidence",
            evidence=check.reason,
            gate=check.name,
        )
    elif not receipt.claims.success and check.status == "pass" and sound:
        yield Gap(
            "claim_understated",
            "review",
            f"The receipt claims failure, yet `{command}` passes. The check may be too weak.",
            claim=f"failure: {listed(receipt.blockers)}" if receipt.blockers else "failure",
            evidence=f"{command} passes",
            gate=check.name,
            subject=contract_hash(receipt.record),
        )


def _brief(hashed: str) -> str:
    return hashed.removeprefix("sha256:")[:12]
