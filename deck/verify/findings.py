"""Reads what verifiers have left. Signatures are checked here; whom to trust is not decided."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from deck.core.diagnostics import DeckError
from deck.core.digests import digest
from deck.core.evidence import EVIDENCE_VERSION, Attempt, Evidence, Findings, NewerAttempt, Progress
from deck.core.gates import Content
from deck.core.times import parse_time
from deck.core.versions import newer_version
from deck.lock import signature
from deck.store import files
from deck.store.journal import RunDir
from deck.verify.attempts import ATTEMPT_NAME, log_name, own_root, signed_part
from deck.verify.keys import NAMESPACE
from deck.verify.progress import PROGRESS_NAME, own_progress, published_progress
from deck.verify.publish import EVIDENCE

_MAX_PUBLISHED = 2000  # Each new one costs a run of ssh-keygen.
_FAULTS = (OSError, ValueError, DeckError, subprocess.SubprocessError)


def read_findings(run_dir: RunDir | None, trees: Sequence[str]) -> Findings:
    """This user's own attempts on `trees`, and all that the run's evidence/ holds."""
    # Progress comes first: a gate that ends between the two reads then shows in both, not neither.
    progress = _progress(run_dir, trees)
    found = {
        name: _attempt(own_root(), (tree,), name)
        for tree in dict.fromkeys(trees)
        for name in _names(own_root(), tree)
        if ATTEMPT_NAME.fullmatch(name)
    }
    if run_dir:
        folder = (*run_dir.parts, EVIDENCE)
        names = [name for name in _names(run_dir.root, *folder) if name.endswith(".json")]
        for name in _asked_first(names, trees)[:_MAX_PUBLISHED]:
            found[name] = found.get(name) or _attempt(run_dir.root, folder, name)
    unreadable = {_gate_of(name) for name, attempt in found.items() if attempt is None}
    attempts = _distinct([each for each in found.values() if isinstance(each, Attempt)])
    newer = tuple(each for each in found.values() if isinstance(each, NewerAttempt))
    return Findings(attempts, progress, tuple(sorted(unreadable)), newer)


def _progress(run_dir: RunDir | None, trees: Sequence[str]) -> tuple[Progress, ...]:
    names = _names(run_dir.root, *run_dir.parts, EVIDENCE) if run_dir else []
    published = [match[1] for match in map(PROGRESS_NAME.fullmatch, names) if match]
    found = (
        own_progress(run_dir, tree) or (published_progress(run_dir, tree) if run_dir else None)
        for tree in dict.fromkeys([*trees, *published[:_MAX_PUBLISHED]])
    )
    return tuple(filter(None, found))


def _asked_first(names: list[str], trees: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: not any(f".{tree[:12]}." in name for tree in trees))


def _gate_of(name: str) -> str:
    match = ATTEMPT_NAME.fullmatch(name)
    return match["gate"] if match else name.removesuffix(".json")


def _distinct(attempts: list[Attempt]) -> tuple[Attempt, ...]:
    signed = {attempt.digest for attempt in attempts if attempt.signer}
    kept: dict[tuple[str, str | None], Attempt] = {}
    for attempt in attempts:
        if attempt.signer or attempt.digest not in signed:
            kept.setdefault((attempt.digest, attempt.signer), attempt)

    # A clock can be set back, so a verifier's own numbering outranks its times.
    moments: dict[tuple[str, str | None], tuple[float, int]] = {}
    latest: dict[tuple[str | None, str, str], float] = {}
    for key, attempt in sorted(kept.items(), key=lambda item: item[1].evidence.attempt):
        evidence = attempt.evidence
        series = (attempt.signer, evidence.tree, evidence.definition)
        latest[series] = max(latest.get(series, 0), parse_time(evidence.started_at) or 0)
        moments[key] = (latest[series], evidence.attempt)
    return tuple(kept[key] for key in sorted(kept, key=moments.__getitem__))


def _names(root: Path, *parts: str) -> list[str]:
    try:
        return files.names(root, *parts)
    except DeckError:
        return []


def _attempt(root: Path, folder: tuple[str, ...], name: str) -> Attempt | NewerAttempt | None:
    try:
        attempt = _checked(root, (*folder, name), _stamp(root, (*folder, name)))
    except _FAULTS:
        return None
    if not isinstance(attempt, Attempt):
        return attempt
    log = (*folder, log_name(name))
    try:
        intact = _digest_of(root, log, _stamp(root, log)) == attempt.evidence.log_digest
    except _FAULTS:
        intact = False
    return replace(attempt, log=Content(root, log)) if intact else attempt


def _stamp(root: Path, parts: tuple[str, ...]) -> tuple[int, ...]:
    """Changes whenever the file does: unlike mtime, ctime cannot be set."""
    info = os.lstat(root.joinpath(*parts))
    return (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


@lru_cache(maxsize=256)  # Parsed evidence is large, and its signature's verdict is kept anyway.
def _checked(
    root: Path, parts: tuple[str, ...], _stamp: tuple[int, ...]
) -> Attempt | NewerAttempt | None:
    try:
        payload, signed = signed_part(files.read(root, *parts) or b"")
        if newer_version(payload, EVIDENCE_VERSION) and (name := ATTEMPT_NAME.fullmatch(parts[-1])):
            return NewerAttempt(
                name["gate"], name["tree"], signature.signer(payload, signed, NAMESPACE)
            )
        evidence = Evidence.model_validate_json(payload)
    except ValueError:
        return None
    return Attempt(evidence, signature.signer(payload, signed, NAMESPACE), digest(payload), None)


@lru_cache(maxsize=1024)
def _digest_of(root: Path, parts: tuple[str, ...], _stamp: tuple[int, ...]) -> str | None:
    data = files.read(root, *parts)
    return None if data is None else digest(data)
