"""Makes a snapshot from what a caller asks for and the text of the target files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deck.core.bounds import first_that_fit, size_of
from deck.core.contract_hash import contract_hash
from deck.core.diagnostics import error
from deck.core.gaps.results import matching
from deck.core.remarks import remarks_in
from deck.core.tasks.records import SCHEMA_VERSION, Determinism
from deck.core.text import listed

# In characters of JSON. A snapshot that a reply had to cut would no longer fit its hash.
MAX_SNAPSHOT = 36_000
_FOR_HUNKS, _FOR_REMARKS, _FOR_OUTPUT, _FOR_EXCERPT = 16_000, 5_000, 4_000, 2_000
_DENIED = ("node_modules/**", "dist/**", ".git/**", "*.lock")


@dataclass(frozen=True)
class Brief:
    """What a caller says of a task."""

    procedure: str  # the caller's label for this kind of work
    failure_message: str
    failure_file_rel: str
    runner_output_snip: str
    target_files: Sequence[str]
    verification_cmd: str
    task_id: str | None = None
    determinism: Determinism = "D1"
    failure_line: int | None = None
    failure_excerpt: str | None = None
    expected_exit_code: int = 0
    must_include: Sequence[str] = ()
    must_not_include: Sequence[str] = ()
    read_globs: Sequence[str] = ()
    write_globs: Sequence[str] = ()
    deny_globs: Sequence[str] | None = None
    repo_root: str | None = None
    repo_id: str | None = None
    commit_sha: str | None = None


def text_of(data: bytes) -> str:
    """What a hunk is taken from. A binary file has none."""
    return "" if b"\0" in data else data.decode(errors="replace")


def snapshot_of(brief: Brief, texts: Mapping[str, str]) -> dict[str, Any]:
    """Of a brief with its id and repository filled in. Raises DeckError."""
    hunks = _hunks(brief, texts)
    remarks = [
        f"{each.path}:{each.line} @{each.tag}: {each.text}"
        for path, text in texts.items()
        for each in remarks_in(path, text)
    ]
    shown = first_that_fit(remarks, _FOR_REMARKS)
    output, excerpt = brief.runner_output_snip, brief.failure_excerpt
    failure = {
        "message": brief.failure_message,
        "file_rel": brief.failure_file_rel,
        "line": brief.failure_line,
        "runner_output_snip": _around(output, len(output), _FOR_OUTPUT),
        "excerpt": excerpt and _around(excerpt, 0, _FOR_EXCERPT),
    }
    cut = {
        "failure.runner_output_snip": failure["runner_output_snip"] != output,
        "failure.excerpt": failure["excerpt"] != excerpt,
        **{f"targets[{at}].hunk": hunks[path] != texts[path] for at, path in enumerate(texts)},
        "invariants": shown != remarks,
    }
    expect = {
        "exit_code": brief.expected_exit_code,
        "must_include": list(brief.must_include) or None,
        "must_not_include": list(brief.must_not_include) or None,
    }
    snapshot = _given(
        schema_version=SCHEMA_VERSION,
        task_id=brief.task_id,
        procedure=brief.procedure,
        determinism=brief.determinism,
        repo={"id": brief.repo_id, "root": brief.repo_root, "commit_sha": brief.commit_sha},
        scope=_scope(brief, list(texts)),
        failure=_given(**failure),
        targets=[
            {"path_rel": path, "hunk": hunks[path], "hunk_sha256": contract_hash(hunks[path])}
            for path in texts
        ],
        invariants=shown or None,
        verification={"cmd": brief.verification_cmd, "expect": _given(**expect)},
        budget={"truncated_fields": [name for name, was_cut in cut.items() if was_cut]},
        receipt_schema_id="task-receipt-v1",
    )
    snapshot["snapshot_hash"] = contract_hash(snapshot)
    if size_of(snapshot) > MAX_SNAPSHOT:
        message = f"The snapshot would be over {MAX_SNAPSHOT:,} characters."
        raise error("too_big", "targetFiles", message, "Split the task, or shorten its texts.")
    return snapshot


def _scope(brief: Brief, targets: list[str]) -> dict[str, Any]:
    denied = brief.deny_globs
    if denied is None:  # Whoever names a lock file as a target means it to change.
        denied = [glob for glob in _DENIED if not matching(targets, [glob])]
    elif barred := sorted(matching(targets, denied)):
        message = f"denyGlobs bars a target: {listed(barred)}."
        raise error("bad_value", "denyGlobs", message, "Remove it from one of the two lists.")
    return {
        "read_globs": list(brief.read_globs or ["**"]),
        "write_globs": list(brief.write_globs or targets),
        "deny_globs": list(denied),
        "cross_repo_allowed": False,
    }


def _hunks(brief: Brief, texts: Mapping[str, str]) -> dict[str, str]:
    """Whole files where they fit. The small ones leave their room to the large."""
    room, hunks = _FOR_HUNKS, {}
    for done, path in enumerate(sorted(texts, key=lambda each: len(texts[each]))):
        line = (brief.failure_line or 1) if path == brief.failure_file_rel else 1
        offset = sum(len(each) + 1 for each in texts[path].split("\n")[: line - 1])
        hunks[path] = _around(texts[path], offset, room // (len(texts) - done))
        room -= size_of(hunks[path])
    return hunks


def _around(text: str, offset: int, budget: int) -> str:
    """An unbroken part of `text` that fits, in whole lines unless one alone is too long."""
    length = budget
    while True:
        start = max(min(offset - length // 2, len(text) - length), 0)
        part = text[start : start + length]
        if size_of(part) <= budget or not length:
            break
        length = length * 9 // 10
    first = part.find("\n") + 1 if start else 0
    last = part.rfind("\n") + 1 if start + length < len(text) else len(part)
    return part[first:last] or part


def _given(**fields: Any) -> dict[str, Any]:
    """To the hash, an absent field and null differ."""
    return {name: value for name, value in fields.items() if value is not None}
