"""A weave as every surface shows it: items by gates, with the reason for each one left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from deck.core.gates import UNDER_WAY, GateResult
from deck.core.merging import Assessment
from deck.core.text import count, listed
from deck.core.triage import Place
from deck.core.weaving.records import Aside

ItemStatus = Literal[
    "pass", "fail", "blocked", "skipped", "merged", "pending", "running", "unchecked"
]
Stage = Literal["items", "umbrella", "interrupted", "stopped", "settled"]
NO_GATES = "Neither the policy nor the plan has a gate for it, so nothing was checked."


@dataclass(frozen=True)
class Row:
    name: str
    level: int  # from 1
    deps: tuple[str, ...]
    commit: str
    status: ItemStatus  # of its own tree
    gates: tuple[GateResult, ...] = ()
    change: Assessment | None = None  # what it adds to the base and its dependencies
    woven: bool = False  # the mirror shows its commit in the umbrella
    aside: Aside | None = None
    reason: str = ""
    proof: GateResult | None = None  # the result for which it was set aside


@dataclass(frozen=True)
class Weave:
    target: str
    base: str
    stage: Stage
    makes_umbrella: bool
    rows: tuple[Row, ...]
    trying: tuple[str, ...] = ()  # the items of the tree that `gates` are for
    gates: tuple[GateResult, ...] = ()
    head: str | None = None
    tree: str | None = None
    problem: str | None = None
    partial: bool = False  # only one item or gate was asked for

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(gate.name for row in self.rows for gate in row.gates))

    @property
    def cells(self) -> tuple[GateResult, ...]:
        """The items' results, after those of the items together."""
        return (*self.gates, *(gate for row in self.rows for gate in row.gates))

    @property
    def all_green(self) -> bool:
        statuses = {row.status for row in self.rows} - {"skipped", "merged"}
        return statuses == {"pass"}

    @property
    def tally(self) -> str:
        aside = sum(row.aside is not None and not row.woven for row in self.rows)
        good = sum(row.woven if self.head else row.status == "pass" for row in self.rows)
        said = f"{good} of {count(len(self.rows), 'item')} {'woven' if self.head else 'passed'}"
        return f"{said}, {aside} set aside" if aside and self.makes_umbrella else said

    def place(self, place: Place) -> Place:
        """Puts what the weave is doing into a row that its procedure has placed."""
        if self.stage == "interrupted":
            return Place(place.state, "human", "verify", "weave interrupted")
        if self.stage == "umbrella":
            return place._replace(note=f"trying {count(len(self.trying), 'item')}")
        return place if place.need in ("paused", "question") else place._replace(note=self.tally)


def status_of(gates: Sequence[GateResult]) -> ItemStatus:
    statuses = {gate.status for gate in gates}
    if statuses & set(UNDER_WAY):
        return "running" if "running" in statuses else "pending"
    if statuses & {"fail", "timeout"}:
        return "fail"
    if "blocked" in statuses:
        return "blocked"
    return "pass" if statuses <= {"pass"} else "unchecked"


def own_aside(item: str, gates: Sequence[GateResult]) -> Aside | None:
    """For an item that has not passed by itself."""
    if failed := next((each for each in gates if each.status in ("fail", "timeout")), None):
        return Aside(item=item, kind="failed", gate=failed.name, note=failed.reason or "")
    if unmet := next((each for each in gates if each.status != "pass"), None):
        return Aside(item=item, kind="blocked", gate=unmet.name, note=unmet.reason or "")
    return None


def reason_for(aside: Aside, target: str, files: Sequence[str] = ()) -> str:
    others, gate = listed(aside.others), aside.gate
    match aside.kind:
        case "failed":
            said = f"{gate} fails on its own tree."
        case "blocked":
            said = f"{gate} could not run." if gate else ""
        case "conflict" if files:
            said = f"It conflicts with {others or target} in {listed(files, 10)}."
        case "conflict":
            said = f"It cannot be merged with {others or target}."
        case "pair":
            said = f"{gate} fails when it is merged with {others}. Each passes without the other."
        case "breaks":
            before = count(max(len(aside.tried) - 1, 0), "item")
            said = f"It passes alone, but {gate} fails once it joins the {before} before it."
        case "dependent":
            said = f"It depends on {others}, which is set aside."
        case "dropped":
            said = "A reviewer dropped it."
        case "held":
            said = ""
    return f"{said} {aside.note[:1000]}".strip()
