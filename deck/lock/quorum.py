"""The policy's `approvals`: how many people must sign for which paths, and who counts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from deck.lock.patterns import matching

Reviewers = Mapping[str, Sequence[str]]  # name -> keys


@dataclass(frozen=True)
class Quorum:
    paths: tuple[str, ...]
    count: int = 1
    reviewers: tuple[str, ...] = ()  # none named: every reviewer counts

    def check(self, reviewers: Reviewers) -> None:
        """Raises ValueError if nobody could satisfy it."""
        check_known(self.reviewers, reviewers, "reviewer")
        person = people(reviewers)
        there = len({person[name] for name in self.reviewers or reviewers})
        if there < self.count:
            raise ValueError(
                f"It needs {self.count} distinct reviewers, and only {there} can sign for it. "
                "Names that share a key count once. Lower `count`, or add a reviewer."
            )


@dataclass(frozen=True)
class Tally:
    """How far the signatures on one change go towards one rule."""

    rule: Quorum
    paths: tuple[str, ...]  # the changed ones that it covers
    signed: tuple[str, ...]  # one name for each person who counts
    may_sign: tuple[str, ...]  # those whose signature would add to that

    @property
    def missing(self) -> int:
        return max(self.rule.count - len(self.signed), 0)


def check_known(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            there = f"It has: {', '.join(known)}." if known else "It has none."
            raise ValueError(f'The policy has no {kind} "{name}". {there}')


def people(reviewers: Reviewers) -> dict[str, str]:
    """Name -> person. Names that share a key, or differ only in case, are one person."""
    groups: list[tuple[set[str], set[str]]] = []  # names, and what they are known by
    for name, keys in reviewers.items():
        names, marks = {name}, {name.casefold(), *keys}
        for group in [each for each in groups if each[1] & marks]:
            groups.remove(group)
            names, marks = names | group[0], marks | group[1]
        groups.append((names, marks))
    return {name: min(names) for names, _ in groups for name in names}


def covering(rules: Iterable[Quorum], paths: Sequence[str]) -> dict[Quorum, tuple[str, ...]]:
    """Every rule that a changed path falls under applies, whatever their order."""
    found = {rule: tuple(matching(rule.paths, paths)) for rule in rules}
    return {rule: covered for rule, covered in found.items() if covered}


def tally(
    covered: Mapping[Quorum, tuple[str, ...]], reviewers: Reviewers, keys: Collection[str]
) -> tuple[Tally, ...]:
    person = people(reviewers)
    tallies = []
    for rule, paths in covered.items():
        counting = rule.reviewers or tuple(reviewers)
        signed: dict[str, str] = {}
        for name in counting:
            if any(key in keys for key in reviewers[name]):
                signed.setdefault(person[name], name)
        others = tuple(name for name in counting if person[name] not in signed)
        tallies.append(Tally(rule, paths, tuple(signed.values()), others))
    return tuple(tallies)
