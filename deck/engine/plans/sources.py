"""What a plan can be made from: local branches, and the branches of open requests."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from deck.assess.plan_commits import branch_names, pull_ref
from deck.core.diagnostics import DeckError, Diagnostic, unknown_name
from deck.core.plans.drafting import Meaning, Offer
from deck.engine.workbench import Workbench
from deck.git.remote import HEADS, Listing, Remote

UMBRELLAS = ("deck-weave/", "weave/resume-")  # deck's, and LexRunner's


@dataclass(frozen=True)
class Ground:
    """The forge and the workspace at one moment."""

    bench: Workbench
    forge: Remote
    theirs: Listing
    ours: Listing
    target: str
    base: str
    protected: Sequence[str]

    @cached_property
    def approved(self) -> frozenset[str]:
        """A squash leaves commits outside the target's history, but its approval names the head."""
        heads = "--format=%(trailers:key=Deck-Head,valueonly)"
        project = self.bench.project
        git = project.mirror.git
        said = git("log", "--first-parent", "-5000", heads, self.base, "--").text.split()
        named = {each for each in said if re.fullmatch(r"[0-9a-f]{40,64}", each)}
        with contextlib.suppress(DeckError):  # No fetch of the forge brings a squashed head.
            project.mirror.fetch(project.local, named & {*self.ours.refs.values()}, strict=True)
        span = "".join(f"{each}\n" for each in (*named, f"^{self.base}")).encode()
        brought = git("rev-list", "--ignore-missing", "--stdin", stdin=span).text.split()
        return frozenset((*named, *brought))


@dataclass
class Found:
    offers: dict[str, Offer]
    meaning_of: Callable[[str, str], Meaning | None]
    on_forge: bool = False
    barred: dict[str, str] = field(default_factory=dict)  # commits that must not come along
    left_out: dict[str, str] = field(default_factory=dict)
    remarks: list[Diagnostic] = field(default_factory=list)


def named_branches(ground: Ground, names: Sequence[str]) -> Found:
    """Raises DeckError with every name that is no branch."""
    known = branch_names(ground.ours)
    short = [name if ground.ours.tip(name) else name.removeprefix(HEADS) for name in names]
    if missing := [name for name in short if not ground.ours.tip(name)][:10]:
        noun = "local branch"
        raise DeckError(
            *(unknown_name("branch_missing", "branches", noun, n[:200], known) for n in missing)
        )
    return _of(ground, short)


def all_branches(ground: Ground) -> Found:
    fixed = {ground.target, *ground.protected}
    names = branch_names(ground.ours)
    return _of(ground, [n for n in names if n not in fixed and not n.startswith(UMBRELLAS)])


def requested_branches(ground: Ground) -> Found:
    """Those with an open request for the target. Raises DeckError."""
    survey, names = ground.bench.survey, []
    survey.source.sweep()
    for summary in survey.source.summaries().values():
        if not summary.is_request or summary.archived or summary.view_only:
            continue
        row, judged = survey.row(summary)
        if judged and row.waiting_on and judged.assessment.candidate.target == ground.target:
            names.append(judged.assessment.candidate.branch)
    there = [n for n in names if ground.ours.tip(n) and not n.startswith(UMBRELLAS)]
    found = _of(ground, there)
    found.left_out.update({n: "Its branch is gone." for n in names if not ground.ours.tip(n)})
    return found


def _of(ground: Ground, names: Sequence[str]) -> Found:
    project = ground.bench.project
    offers = {name: Offer(HEADS + name, ground.ours.refs[HEADS + name]) for name in names}

    def meaning_of(item: str, word: str) -> Meaning | None:
        name = word.removeprefix(HEADS)
        if name in offers:
            return Meaning(name)
        commit, remote = ground.ours.tip(name), project.local
        if commit is None:
            pull = re.fullmatch(r"(?:#|PR-)(\d{1,10})", name)
            commit = ground.theirs.refs.get(pull_ref(pull[1]) if pull else HEADS + name)
            remote = ground.forge
        if commit is None:
            return None
        if twin := next((n for n, offer in offers.items() if offer.commit == commit), None):
            return Meaning(twin)
        with contextlib.suppress(DeckError):
            project.mirror.fetch(remote, [commit], strict=True)
        # It is met, too, when the item carries those commits itself.
        holders = (ground.base, offers[item].commit)
        held = any(project.mirror.is_ancestor(commit, tip) for tip in holders)
        return Meaning(name, landed=held or commit in ground.approved)

    found = Found(offers, meaning_of)
    for name in [name for name in offers if re.search("[\ud800-\udfff]|^.{1001}", name)]:
        del offers[name]
        found.left_out[name] = "Its name cannot be written in a plan."
    return found
