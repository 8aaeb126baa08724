"""What an agent can look up: procedures, earlier runs and artifacts."""

import contextlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Literal

from deck.assess.assessment import run_trailer
from deck.core.bounds import first_that_fit, shared, size_of
from deck.core.diagnostics import DeckError, unknown_name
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
_MAX_TRIED = 200
_ROW_BUDGET = 2_500


def procedures_json(bench: Workbench, catalog: Catalog, mode: str | None) -> Json:
    if mode and mode not in catalog.personas:
        raise DeckError(unknown_name("unknown_mode", "mode", "mode", mode[:100], catalog.personas))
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
    return {
        "procedures": _all_of(rows, _BUDGET + 8_000),
        "personas": _all_of(personas, 8_000),
        "total": len(rows),
        # Files that broke after the server started.
        "problems": first_that_fit([each.to_json() for each in catalog.problems], 4_000),
    }


def _all_of(rows: list[Json], budget: int) -> list[Json]:
    """Descriptions are shortened before any row is left out."""
    if size_of(rows) <= budget:
        return rows
    share = max(budget // len(rows) - 2, 400)
    return first_that_fit([shared(row, share) for row in rows], budget)


def runs_json(
    bench: Workbench, found: Iterator[Trace], state: str | None, offset: int, limit: int
) -> Json:
    if state:
        found = _in_state(bench, found, state)
    page = list(islice(found, offset, offset + min(limit, _MAX_RUNS) + 1))
    rows: list[Json] = []
    room = _BUDGET
    for done, trace in enumerate(page):
        if done == min(limit, _MAX_RUNS) or room < _ROW_BUDGET:
            return {"runs": rows, "nextOffset": offset + done}
        with contextlib.suppress(DeckError):
            rows.append(shared(_row(bench.survey.detail(trace.run_id), trace), _ROW_BUDGET))
            room -= size_of(rows[-1])
    return {"runs": rows, "nextOffset": None}


def _in_state(bench: Workbench, found: Iterator[Trace], state: str) -> Iterator[Trace]:
    """Working out a state takes milliseconds, so an old run is tried only where it is likely."""
    survey, tried = bench.survey, 0
    landed = survey.reading.forge.audit.by_run if survey.reading else {}
    for trace in found:
        likely = "merged" if run_trailer(trace.run_id) in landed else trace.state
        actual = trace.state if trace.settled else None
        if not trace.settled and (tried < _MAX_TRIED or likely == state):
            tried += 1
            with contextlib.suppress(DeckError):
                actual = survey.row(survey.source.detail(trace.run_id).summary)[0].state
        if actual == state:
            yield trace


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
            limit = max(min(room, _INLINE_BYTES), 0)
            # A control character takes six in JSON.
            while limit and size_of(text := _text(each, limit)) > room:
                limit //= 2
            row |= {"content": text if limit else "", "truncated": limit < each.size}
            room -= size_of(row["content"])
        rows.append(row)
    rows = first_that_fit(rows, _BUDGET + _INLINE_BYTES)
    return {"runId": detail.summary.run_id, "artifacts": rows, "total": len(found)}


def _row(detail: Detail, trace: Trace) -> Json:
    row = summary_json(detail.summary)
    del row["source"], row["viewOnly"]
    said = [each.gist for each in detail.feedback[-3:]]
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
            return file.read(limit).decode(errors="replace")
    except (DeckError, OSError):
        return ""
