"""Gaps between a worker's result and the change that it really made."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from deck.core.gates import GateResult
from deck.core.merging import Gap
from deck.core.procedures.course import Result, strings
from deck.core.text import listed


@dataclass(frozen=True)
class Change:
    """The paths that a branch changes, and those of them that this run answers for."""

    whole: frozenset[str]
    own: frozenset[str]


def result_gaps(result: Result, change: Change, commands: Collection[str]) -> Iterator[Gap]:
    if result.response.get("status") != "done":
        return
    yield from misreported(strings(result.response.get("changed")), change)
    yield from out_of_scope(change.own, result.paths)
    verified = strings(result.response.get("verified"))
    if unsaid := [command for command in commands if not _cited(command, verified)]:
        yield Gap(
            "claim_incomplete",
            "blocking",
            f"The result says done, but `verified` does not name: {listed(unsaid)}.",
            claim=f"verified: {listed(verified) or 'nothing'}",
            evidence=f"the packet requires {listed(unsaid)}",
        )


def refuted(result: Result, ran: Iterable[tuple[GateResult, str]]) -> Iterator[Gap]:
    """`ran` pairs each of deck's own results on the result's commit with its command."""
    verified = strings(result.response.get("verified"))
    for gate, command in ran:
        if gate.status in ("fail", "timeout") and (
            gate.name in verified or _cited(command, verified)
        ):
            found = "timed out" if gate.status == "timeout" else "failed"
            yield Gap(
                "claim_contradicted",
                "blocking",
                f"The agent claimed that `{command}` passes. When deck ran it, it {found}.",
                claim=f"{command} passes",
                evidence=f"{command} {found}",
                gate=gate.name,
            )


def unchecked(result: Result, known: Mapping[str, str]) -> Iterator[Gap]:
    """`known` holds the commands that deck runs itself, by gate."""
    verified = strings(result.response.get("verified"))
    alone = [
        s for s in verified if s not in known and not any(_cited(c, [s]) for c in known.values())
    ]
    if alone:
        message = f"Only the agent's word says that these ran: {listed(alone)}."
        yield Gap("claim_unchecked", "hint", message, claim=listed(alone))


def misreported(said: Sequence[str], change: Change, by: str = "commit") -> Iterator[Gap]:
    said = [_path_in(each, change.whole) for each in said]
    unsaid, unreal = sorted(change.own - set(said)), sorted(set(said) - change.whole)
    faults = [
        *([f"it leaves out {listed(unsaid)}"] if unsaid else []),
        *([f"no {by} changes {listed(unreal)}"] if unreal else []),
    ]
    if faults:
        yield Gap(
            "files_misreported",
            "blocking",
            f"The agent's list of changed files is wrong: {', and '.join(faults)}.",
            claim=f"changed {listed(said) or 'nothing'}",
            evidence=f"changed {listed(sorted(change.own)) or 'nothing'}",
            path=next(iter(unsaid), None),
        )


def out_of_scope(paths: Iterable[str], scope: Sequence[str]) -> Iterator[Gap]:
    """No scope sets no limit."""
    if outside := scope and sorted(set(paths) - matching(paths, scope)):
        yield Gap(
            "out_of_scope",
            "blocking",
            f"The change touches {listed(outside)}, outside its scope of {listed(scope)}.",
            claim=f"may change {listed(scope)}",
            evidence=f"changed {listed(outside)}",
            path=outside[0],
        )


def matching(paths: Iterable[str], patterns: Sequence[str]) -> set[str]:
    """gitignore patterns, but `app.py` names the one at the top, as it does in a list of files."""
    from pathspec import GitIgnoreSpec

    plain = [each.removeprefix("./") for each in patterns]
    rooted = [p if re.search(r"[*?!/]", p.rstrip("/")) else f"/{p}" for p in plain]
    try:
        spec = GitIgnoreSpec.from_lines(["*" if each in ("/.", "/") else each for each in rooted])
    except (ValueError, re.error):
        spec = GitIgnoreSpec.from_lines([])
    return {path for path in paths if path in plain or spec.match_file(path)}


def _path_in(entry: str, real: Collection[str]) -> str:
    """`app.py (new option)` and `./app.py: rounding` both name app.py."""
    entry = entry.strip().removeprefix("./")
    first = re.split(r"[\s:]", entry, maxsplit=1)[0].strip("`")
    return first if entry not in real and first in real else entry


def _cited(command: str, verified: Iterable[str]) -> bool:
    """A remark may follow the command. A further argument may not: it could narrow the run."""
    words = r"\s+".join(map(re.escape, command.split()))
    cites = re.compile(rf"\W*{words}`?\s*($|[(:—–→✓]|-+>?\s|=>|pass|ok\b)", re.IGNORECASE)
    return any(cites.match(each) for each in verified)
