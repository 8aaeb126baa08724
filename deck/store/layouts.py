"""Works out what kind of folder a source is, and which readers it needs."""

import os
from pathlib import Path

from deck.core.diagnostics import DeckError
from deck.store import files
from deck.store.journal import JOURNAL, SUMMARY
from deck.store.lexrunner.evidence import EvidenceReader
from deck.store.lexrunner.gate_runs import GateRuns
from deck.store.lexrunner.runs import LexRunnerReader
from deck.store.native import NativeReader
from deck.store.plain import PlainReader
from deck.store.reader import Place, Reader
from deck.store.workspace import RUNS, Workspace, find_workspace, workspace_at

PLAIN_RUNS = (".deck", "runs")
LEXRUNNER_RUNS = (".lexrunner", "runs")
_SAMPLE = 200


def top_of(folder: Path) -> Path:
    """The source that `folder` names: itself, or the workspace around it."""
    if _has_own_runs(folder) or workspace_at(folder) or is_folder_of_runs(folder):
        return folder
    workspace = find_workspace(folder)
    return workspace.root if workspace else folder


def is_folder_of_runs(folder: Path) -> bool:
    if folder.parts[-2:] in (RUNS, PLAIN_RUNS, LEXRUNNER_RUNS):
        # A project may well have a package `deck/runs`; only git's own folder is meant.
        return folder.parts[-2:] != RUNS or os.path.lexists(folder.parent.parent / "HEAD")
    return any(_is_run(folder, name) for name, _ in Place(folder).listing(_SAMPLE))


def workspace_readers(top: Path, workspace: Workspace | None) -> list[Reader]:
    """Where two layouts use one id, the earlier reader keeps it."""
    source = str(top)
    gate_runs = GateRuns(top)
    readers: list[Reader] = [
        PlainReader(Place(top, PLAIN_RUNS), source),
        LexRunnerReader(Place(top, LEXRUNNER_RUNS), source, gate_runs),
        # Last, since only the runs can say which evidence is theirs.
        EvidenceReader(gate_runs, source),
    ]
    if workspace:
        native = NativeReader(Place(workspace.common_dir, RUNS), source, not workspace.owned)
        readers.insert(0, native)
    return readers


def folder_readers(folder: Path) -> list[Reader]:
    place, source = Place(folder), str(folder)
    return [
        NativeReader(place, source, view_only=True, shared=True),
        PlainReader(place, source, shared=True),
        LexRunnerReader(place, source, GateRuns(folder), shared=True),
    ]


def _has_own_runs(folder: Path) -> bool:
    return os.path.isdir(folder / LEXRUNNER_RUNS[0]) or os.path.isdir(folder.joinpath(*PLAIN_RUNS))


def _is_run(folder: Path, name: str) -> bool:
    """Judged by content, so that a project's own `run.json` does not hide its workspace."""
    try:
        if name.endswith(".json"):
            fields = files.read_json(folder, name, limit=1 << 20) or {}
            return fields.get("runId") == name.removesuffix(".json") and "state" in fields
        if fields := files.read_json(folder, name, SUMMARY, limit=1 << 20) or {}:
            return "runId" in fields and "state" in fields
        return b'"run_started"' in (files.read(folder, name, JOURNAL, limit=1 << 20) or b"")
    except DeckError:
        return False
