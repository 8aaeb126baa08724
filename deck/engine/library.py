"""What an agent can look up: procedures, earlier runs and artifacts."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Literal

from deck.core.bounds import bounded
from deck.core.diagnostics import DeckError
from deck.core.procedures.catalog import Catalog
from deck.core.procedures.lint import faults_of
from deck.core.procedures.receipts import ARTIFACTS, DECISIONS, PLAN
from deck.core.runs import Artifact, Detail
from deck.core.shapes import Json, summary_json
from deck.engine.memory import Trace
from deck.engine.starting import unavailable
from deck.engine.workbench import Workbench
from deck.store import files

ArtifactType = Literal["plan", "decision", "failure", "gate", "report", "log"]
_BUDGET = 36_000
_INLINE_BYTES = 16_000
_MAX_ARTIFACTS = 100
_MAX_RUNS = 100


def procedures_json(bench: Workbench, catalog: Catalog, mode: str | None) -> Json:
    forge, rows = bench.forge(), []
    policy = forge.policy if forge else None
    for name, defined in sorted(catalog.procedures.items()):
        modes, procedure = catalog.modes_for(name), defined.model
        if mode and mode not in modes:
            continue
        broken = next((e for e in faults_of(defined, catalog) if e.severity == "error"), None)
        lacking = [unavailable(catalog, procedure, policy, m) for m in modes]
        problem = broken or (lacking[0] if lacking and all(lacking) else None)
        params = {
            key: {
                "description": each.description,
                "required": not each.optional and each.default is None,
            }
            for key, each in procedure.params.items()
        }
        rows.append(
            {
                "procedure": name,
                "description": procedure.description,
                "modes": modes,
                "params": params,
                "origin": defined.origin,
                "draft": defined.origin == "draft",
                "available": problem is None,
                "diagnostic": problem and problem.to_json(),
            }
        )
    personas = [
        {"mode": name, "description": each.model.description, "draft": each.origin == "draft"}
        for name, each in sorted(catalog.personas.items())
    ]
    return {"procedures": bounded(rows, _BUDGET), "personas": bounded(personas, 4_000)}


def runs_json(
    bench: Workbench, found: Iterator[Trace], state: str | None, offset: int, limit: int
) -> Json:
    def rows() -> Iterator[Json]:
        for trace in found:
            try:
                detail = bench.survey.detail(trace.run_id)
            except DeckError:
                continue
            if state in (None, detail.summary.state):
                yield bounded(_row(detail, trace), 1_500) or {"runId": trace.run_id}

    limit = min(limit, _MAX_RUNS)
    if state is None:
        found, skip = islice(found, offset, None), 0
    else:
        skip = offset
    page = list(islice(rows(), skip, skip + limit + 1))
    while len(page) > 2 and len(str(page[:limit])) > _BUDGET:
        limit -= 1
    return {"runs": page[:limit], "nextOffset": offset + limit if len(page) > limit else None}


def artifacts_json(
    detail: Detail, kind: str | None, path: str | None, *, latest_only: bool, inline: bool
) -> Json:
    found = [
        each
        for each in detail.artifacts
        if (typed := _type_of(each.name))
        and kind in (None, typed)
        and (path is None or path in each.name or fnmatchcase(each.name, path))
    ]
    found.sort(key=lambda each: not each.name.startswith(ARTIFACTS))
    if latest_only:
        found = list({_type_of(e.name): e for e in sorted(found, key=_modified)}.values())
    rows, room = [], 2 * _INLINE_BYTES
    for each in found[:_MAX_ARTIFACTS]:
        row: Json = {"path": each.name, "type": _type_of(each.name), "size": each.size}
        if inline:
            text = _text(each, min(room, _INLINE_BYTES))
            room -= len(text.encode("ascii", "backslashreplace"))
            row |= {"content": text, "truncated": len(text.encode()) < each.size}
        rows.append(row)
    rows = bounded(rows, _BUDGET + 2 * _INLINE_BYTES)
    return {"runId": detail.summary.run_id, "artifacts": rows, "total": len(found)}


def _row(detail: Detail, trace: Trace) -> Json:
    row = summary_json(detail.summary)
    del row["source"], row["viewOnly"]
    said = [each.message for each in detail.feedback[-3:]]
    return {**row, "files": sorted(trace.files)[:10], "feedback": said}


def _type_of(name: str) -> str | None:
    if name.startswith("evidence/"):
        return "log" if name.endswith(".log") else "gate" if name.endswith(".json") else None
    named = {
        PLAN: "plan",
        DECISIONS: "decision",
        "failures.ndjson": "failure",
        "events.ndjson": "log",
    }
    return named.get(name, "report")


def _modified(artifact: Artifact) -> float:
    content = artifact.content
    try:
        return content.root.joinpath(*content.parts).lstat().st_mtime if content.root else 0
    except OSError:
        return 0


def _text(artifact: Artifact, limit: int) -> str:
    """A log's end, where its verdict is; anything else from its start."""
    try:
        with files.open_content(artifact.content) as file:
            if _type_of(artifact.name) == "log":
                file.seek(max(artifact.size - limit, 0))
            return file.read(max(limit, 0)).decode(errors="replace")
    except (DeckError, OSError):
        return ""
