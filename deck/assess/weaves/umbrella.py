"""Holds an umbrella's request against what its run says is in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from deck.assess.notes import Seen
from deck.assess.project import ForgeState, Project
from deck.assess.weaves.items import records_of
from deck.assess.weaves.loom import Node, history, reach
from deck.core.blockers import gap_blockers
from deck.core.merging import Assessment, Blocker, Gap, GapSeverity
from deck.core.text import count, listed
from deck.core.weaving.carrying import carried
from deck.core.weaving.matrix import Weave
from deck.core.weaving.records import Weaving
from deck.git.mirror import Mirror
from deck.store.journal import RunDir

_GAP_BLOCKERS = ("blocking_gap", "gap_not_acknowledged")
_SPARE_MERGES = 50  # beyond one for each item: the target may have been merged in


def with_items(
    merge: Assessment,
    project: Project,
    forge: ForgeState,
    run_dir: RunDir,
    weaving: Weaving,
    weave: Weave,
    seen: Seen,
) -> Assessment:
    """Adds its items' gaps and holds, and whatever does not fit the list. Raises DeckError."""
    base, head, mirror = merge.candidate.base, merge.candidate.head, project.mirror
    if merge.merged_as or not (weaving.head and base and head):
        return merge
    graph = history(mirror, base, frozenset([head]))
    commits = weaving.batch.commits
    listed_in = {name: commits[name] for name in weave.trying if name in commits}
    misfits = [*_absent(mirror, base, graph, listed_in), *_strays(mirror, graph, listed_in)]
    inside = [row for row in weave.rows if row.woven]
    records = records_of(project, forge, weaving.batch, [row.name for row in inside], run_dir)
    theirs = {r.name: (*records[r.name].gaps, *(r.change.gaps if r.change else ())) for r in inside}
    gaps = [
        replace(gap, acknowledged=True) if gap.id in seen.acknowledged else gap
        for gap in carried([*merge.gaps, *misfits], theirs)
    ]
    gaps.sort(key=lambda gap: get_args(GapSeverity).index(gap.severity))
    holds = [(name, hold) for name, record in records.items() for hold in record.holds]
    holds += [(r.name, "A reviewer dropped it.") for r in inside if r.name in weaving.dropped]
    # Each item answers for its own plan, so the umbrella needs none unless it holds more.
    answered = (*_GAP_BLOCKERS, *(() if misfits else ("grounding_missing",)))
    blockers = (
        *(each for each in merge.blockers if each.code not in answered),
        *(
            Blocker("item_held", f"{name} is held. {why} Or drop it, with D.")
            for name, why in holds
        ),
        *gap_blockers(gaps),
    )
    runs = tuple(run for record in records.values() for run in record.runs)
    return replace(merge, gaps=tuple(gaps), blockers=blockers, rests_on=runs)


def _absent(
    mirror: Mirror, base: str, graph: Mapping[str, Node], items: Mapping[str, str]
) -> Iterator[Gap]:
    if names := [n for n, c in items.items() if c not in graph and not mirror.is_ancestor(c, base)]:
        message = f"The run lists {listed(names)} as woven, and the umbrella lacks the commit."
        yield Gap("item_absent", "blocking", message, "woven", "not in the umbrella")


def _strays(mirror: Mirror, graph: Mapping[str, Node], items: Mapping[str, str]) -> Iterator[Gap]:
    owned = reach(graph, items.values())
    rest = [commit for commit in graph if commit not in owned]
    limit = len(items) + _SPARE_MERGES
    strays = [c for c in rest[:limit] if not _only_merges(mirror, c, graph[c].parents)] + rest[
        limit:
    ]
    if strays:
        named = [f"{commit[:7]} ({mirror.subject_of(commit)[:60]})" for commit in strays[:5]]
        message = (
            f"The umbrella holds {count(len(strays), 'commit')} of no listed item: "
            f"{listed([*named, *strays[5:]])}. No item's diff shows that change."
        )
        found = count(len(strays), "other commit")
        yield Gap(
            "commit_unlisted", "review", message, "only its items", found, subject=str(strays)
        )


def _only_merges(mirror: Mirror, commit: str, parents: Sequence[str]) -> bool:
    return len(parents) == 2 and mirror.merge(*parents)[0] == mirror.tree_of(commit)
