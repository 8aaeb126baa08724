"""What GitHub demands of a branch. Classic protection and rulesets add up."""

from dataclasses import dataclass

from deck.core.github.records import METHODS, Pull, Repository
from deck.core.merging import Method

CLASSIC = "branch protection"


@dataclass(frozen=True)
class Required:
    name: str
    app_id: int | None = None  # With none, any writer can report it.


@dataclass(frozen=True)
class Ruleset:
    """One ruleset's rules for the branch, or its classic protection, as one identity sees it."""

    name: str
    can_bypass: bool | None = None  # when merging a pull request
    restricts_merging: bool | None = False  # to those who can bypass it, or are on its list
    admitted: bool | None = None  # whether that lets this identity through
    required: tuple[Required, ...] = ()
    strict: bool | None = False  # a head must hold the base's tip
    approvals: int = 0
    dismisses_stale: bool | None = False
    methods: tuple[Method, ...] = METHODS
    queue: Method | None = None  # the merge queue's method
    unjudged: tuple[str, ...] = ()  # rules that only GitHub can judge


@dataclass(frozen=True)
class BranchRules:
    branch: str
    tip: str | None = None  # when the rules were read
    protected: bool = False
    rulesets: tuple[Ruleset, ...] = ()
    unreadable: tuple[str, ...] = ()  # why there may be more rules than these
    plan_has_none: bool = False  # a private repository on the free plan

    @property
    def required(self) -> tuple[Required, ...]:
        return tuple(dict.fromkeys(each for rules in self.rulesets for each in rules.required))

    @property
    def approvals(self) -> int:
        return max((each.approvals for each in self.rulesets), default=0)

    @property
    def strict(self) -> bool:
        return any(each.strict for each in self.rulesets)

    @property
    def queue(self) -> Method | None:
        return next((each.queue for each in self.rulesets if each.queue), None)


def allowed_methods(
    repository: Repository, rules: BranchRules, pull: Pull | None = None
) -> tuple[Method, ...]:
    """Those known to be allowed. A merge queue leaves no choice."""
    if rules.queue:
        return (rules.queue,)
    return tuple(
        method
        for method in repository.methods
        if all(method in each.methods for each in rules.rulesets)
        and not (method == "rebase" and pull and pull.rebaseable is False)
    )
