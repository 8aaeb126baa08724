"""`.deck/policy.yaml`: who reviews, what is protected, and which gates must pass."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from deck.lock import rules
from deck.lock.overrides import OverridePermission
from deck.lock.quorum import Quorum
from deck.lock.rules import POLICY_PATH, POLICY_VERSION, Rules, branches, keys
from deck.model.digests import digest
from deck.model.forge import Method
from deck.model.validation import (
    AuthoredModel,
    FirstVersion,
    Seconds,
    Size,
    Text,
    Whole,
    as_list,
    build,
    check_version,
    matching,
    read_document,
)

BLOCKING_GAPS = (
    "claim_contradicted",
    "claim_incomplete",
    "claim_partial",
    "claim_stale",
    "claim_uncommitted",
    "files_misreported",
    "hunk_drift",
    "item_absent",
    "out_of_scope",
    "patch_not_applied",
    "path_denied",
    "quote_not_found",
    "report_missing",
    "snapshot_altered",
    "snapshot_mismatch",
    "submodule_missing",
)
# The hints that `reviewHints` can name. `test_proves_nothing` is not one: no merge waits for it.
RAISABLE_HINTS = (
    "always_equal",
    "base_unknown",
    "check_suppressed",
    "claim_outdated",
    "claim_unchecked",
    "code_not_run",
    "code_unnoticed",
    "harness_changed",
    "pin_updated",
    "source_knows_tests",
    "test_changed",
)
Names = Annotated[tuple[str, ...], BeforeValidator(rules.names)]

# These names end up in trailers, file names and the environment.
GateName = Annotated[
    str,
    matching(r"\w[\w.:+-]{0,63}", "Name a gate with up to 64 letters, digits and . : + _ -"),
]
Person = Annotated[str, matching(r"[^\x00-\x1f<>]{1,200}", "Use an email address or a plain name")]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "This is not a variable's name")]
Keys = Annotated[tuple[str, ...], BeforeValidator(keys)]


def _cache_path(text: str) -> str:
    parts = [part for part in text.strip().split("/") if part not in ("", ".")]
    if text.startswith(("/", "$")) or (text.startswith("~") and parts[0] != "~") or ".." in parts:
        raise ValueError("Name a folder inside the checkout, or one in the gate's home as ~/NAME")
    if "\\" in text:
        raise ValueError("Write / between folders")
    if parts in ([], ["~"]) or parts[0] == ".git" or parts[-1] in ("*", "**"):
        raise ValueError("Name a folder that setup or a gate creates, such as .venv or ~/.cargo")
    if any("**" in part and part != "**" for part in parts):
        raise ValueError("Write ** as a whole folder name, as in **/node_modules")
    return "/".join(parts)


CachePath = Annotated[Text, AfterValidator(_cache_path)]

REPORT_VARIABLE = "$DECK_JUNIT"
_OUTPUT_FORMATS = ("go", "cargo")


def _report_source(text: str) -> str:
    if text == REPORT_VARIABLE:
        return text
    if not text.strip() or text.lower() in ("true", "false", "junit", "tap", "jest", "pytest"):
        raise ValueError("Write go, cargo, or the path of a JUnit file or folder, such as ./junit")
    return _written_path(text, "build/junit.xml")


def _written_path(text: str, example: str) -> str:
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if text.startswith(("/", "~", "$")) or ".." in parts or not parts:
        raise ValueError(f"Name a file, folder or glob inside the checkout, such as {example}")
    if "\\" in text:
        raise ValueError("Write / between folders")
    if any("**" in part and part != "**" for part in parts):
        raise ValueError("Write ** as a whole folder name, as in **/TEST-*.xml")
    return text


def _as_sources(value: object) -> object:
    return value if isinstance(value, tuple) else as_list(value)


def _one_kind_of_report(sources: tuple[str, ...]) -> tuple[str, ...]:
    if len(sources) > 1 and (formats := [each for each in sources if each in _OUTPUT_FORMATS]):
        raise ValueError(f"Write {formats[0]} alone, and give each other runner a gate of its own")
    return sources


ReportSources = Annotated[
    tuple[Annotated[Text, AfterValidator(_report_source)], ...],
    BeforeValidator(_as_sources, json_schema_input_type=str | list[str]),
    AfterValidator(_one_kind_of_report),
]
CoveragePaths = Annotated[
    tuple[Annotated[Text, AfterValidator(lambda text: _written_path(text, "coverage.xml"))], ...],
    BeforeValidator(_as_sources, json_schema_input_type=str | list[str]),
]


def _raisable_hint(code: str) -> str:
    if code not in RAISABLE_HINTS:
        problem = f'"{code}" is not a hint that can be raised to review.'
        raise ValueError(f"{problem} These are: {', '.join(RAISABLE_HINTS)}")
    return code


HintCodes = Annotated[
    tuple[Annotated[Text, AfterValidator(_raisable_hint)], ...], BeforeValidator(as_list)
]


class ApprovalRule(AuthoredModel):
    """One rule under `approvals`: how many reviewers must sign a change to these paths."""

    paths: Annotated[tuple[str, ...], BeforeValidator(rules.patterns)]
    count: Annotated[int, BeforeValidator(rules.reviewer_count)] = 1
    reviewers: Names = ()

    @property
    def quorum(self) -> Quorum:
        return Quorum(self.paths, self.count, self.reviewers)


class OverrideRule(AuthoredModel):
    """One rule under `overrides`: who may override which gates and gaps."""

    gates: Names = ()
    gaps: Names = ()
    reviewers: Names = ()

    @field_validator("gaps")
    @classmethod
    def _can_block(cls, codes: tuple[str, ...]) -> tuple[str, ...]:
        for code in codes:
            if code not in BLOCKING_GAPS:
                known = ", ".join(BLOCKING_GAPS)
                problem = f'"{code}" is not a blocking gap that can be overridden.'
                raise ValueError(f"{problem} These are: {known}")
        return codes

    @property
    def permission(self) -> OverridePermission:
        return OverridePermission(self.gates, self.gaps, self.reviewers)


# A key that is absent from `info.data` has an error of its own, which is reported already.
def _can_be_met(rule: ApprovalRule, info: ValidationInfo) -> ApprovalRule:
    if "reviewers" in info.data:
        rule.quorum.check(info.data["reviewers"])
    return rule


def _can_be_used(rule: OverrideRule, info: ValidationInfo) -> OverrideRule:
    if {"reviewers", "gates"} <= info.data.keys():
        rule.permission.check(info.data["reviewers"], info.data["gates"])
    return rule


ApprovalRules = Annotated[
    tuple[Annotated[ApprovalRule, AfterValidator(_can_be_met)], ...], BeforeValidator(rules.entries)
]
OverrideRules = Annotated[
    tuple[Annotated[OverrideRule, AfterValidator(_can_be_used)], ...],
    BeforeValidator(rules.entries),
]


class Command(AuthoredModel):
    """Runs at the root of the checkout, under `sh -c`, or `sh -ec` if it has several lines."""

    run: Annotated[Text, matching(r"(?s).*\S.*", "Give a command")]
    timeout: Seconds = Field(default=900.0, gt=0, le=86_400)
    env: dict[Variable, Text] = Field(default_factory=dict)
    memory: Size = 4 << 30
    disk: Size = 10 << 30

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"run": value} if isinstance(value, str | bool) else value

    @property
    def is_multiline(self) -> bool:
        return "\n" in self.run.strip()


class Gate(Command):
    """A command that must pass before a change lands."""

    network: bool = False
    retries: int = Field(default=0, ge=0, le=10)
    report: ReportSources = ()
    coverage: CoveragePaths = ()  # only read, so it is no part of the gate's definition

    @property
    def needs_report(self) -> bool:
        """Whether the gate must report single tests to pass."""
        return bool(self.report) or self.names_report_variable

    @property
    def names_report_variable(self) -> bool:
        """Whether `run` or `report` names `$DECK_JUNIT`, so that a report must be written there."""
        return REPORT_VARIABLE in self.report or bool(re.search(r"\$\{?DECK_JUNIT\b", self.run))

    @property
    def output_format(self) -> str | None:
        """The runner whose output is the report, if `report` names one."""
        return next((each for each in self.report if each in _OUTPUT_FORMATS), None)

    @property
    def report_paths(self) -> tuple[str, ...]:
        """The files, folders and globs in the checkout that contain the report."""
        return tuple(e for e in self.report if e not in (*_OUTPUT_FORMATS, REPORT_VARIABLE))


class OfflineSetup(Command):
    """A proposed `setup` that runs without the network, which no reviewer has allowed it yet."""

    network: Literal[False]


class ProposedGate(Gate):
    """A gate of the policy that a change proposes. It runs after that policy's own setup."""

    setup: OfflineSetup | Command | None = None


class ForgeCheck(AuthoredModel):
    """A gate that the forge's CI runs, and deck only reads."""

    check: Annotated[Text, matching(r".*\S.*", "Give the check's name, as GitHub shows it")]
    app: Whole | None = Field(default=None, ge=1)  # the id of the app that must report it


def _of_kind(gates: Any, *, checks: bool) -> Any:
    if not isinstance(gates, dict):
        return {} if checks else gates
    return {n: g for n, g in gates.items() if (isinstance(g, dict) and "check" in g) == checks}


def _commands_only(gates: Any) -> Any:
    return _of_kind(gates, checks=False)


def _checks_only(gates: Any) -> Any:
    return _of_kind(gates, checks=True)


class Policy(AuthoredModel):
    """A project's reviewers, protected branches, gates and merge rules."""

    version: FirstVersion
    protected: Annotated[tuple[str, ...], BeforeValidator(branches)]
    reviewers: dict[Person, Keys]
    verifiers: dict[Person, Keys] = Field(default_factory=dict)
    setup: Command | None = None
    cache: Annotated[tuple[CachePath, ...], BeforeValidator(as_list)] = ()
    # Both kinds are written under `gates`. They are split so that a verifier never sees a check.
    checks: SkipJsonSchema[Annotated[dict[GateName, ForgeCheck], BeforeValidator(_checks_only)]] = (
        Field(default_factory=dict, alias="gates", exclude=True)
    )
    gates: Annotated[dict[GateName, Gate], BeforeValidator(_commands_only)] = Field(
        default_factory=dict
    )
    require_sandbox: bool = False
    require_grounding: bool = False
    allow_no_gates: bool = False
    merge_methods: tuple[Method, ...] = Field(default=("merge", "squash", "rebase"), min_length=1)
    review_hints: HintCodes = ()
    max_emptied_functions: Whole = Field(default=5, ge=0, le=100)
    approvals: ApprovalRules = ()
    overrides: OverrideRules = ()

    @field_validator("reviewers", "verifiers", "gates", mode="before")
    @classmethod
    def _empty_as_mapping(cls, value: Any) -> Any:
        return {} if value is None or value == [] else value

    @field_validator("reviewers")
    @classmethod
    def _has_a_reviewer(cls, value: dict[str, Any]) -> dict[str, Any]:
        if not value:
            raise ValueError("Name at least one reviewer, as `EMAIL: PUBLIC KEY`")
        return value

    @property
    def root(self) -> str:
        """The root branch, whose policy governs every protected branch."""
        return self.protected[0]

    @property
    def push_methods(self) -> tuple[Method, ...]:
        """The merge methods for a forge that deck pushes to. Only GitHub can rebase."""
        return tuple(each for each in self.merge_methods if each != "rebase")

    @property
    def rules(self) -> Rules:
        """The part of the policy that the lock enforces."""
        approvals = tuple(each.quorum for each in self.approvals)
        overrides = tuple(each.permission for each in self.overrides)
        gates = (*self.gates, *self.checks)
        return Rules(self.protected, self.reviewers, gates, approvals, overrides)

    def setup_for(self, gate: str) -> Command | None:
        """Return the command that runs before a gate."""
        found = self.gates[gate]
        return found.setup if isinstance(found, ProposedGate) else self.setup

    def definition(self, gate: str, *, legacy: bool = False) -> str:
        """Return a digest of everything that decides what a gate does.

        Defaults are left out, so that a key added in a later release voids no evidence.
        `legacy` gives the digest in evidence that has no base, whose commands ran without `-e`.
        """
        commands = (self.gates[gate], self.setup_for(gate))
        dumps = (c and c.model_dump(exclude_defaults=True, exclude={"coverage"}) for c in commands)
        parts = [gate, *dumps]
        multiline = [each.is_multiline for each in commands if each]
        return digest([*parts, multiline] if any(multiline) and not legacy else parts)


def parse_policy(data: bytes, path: str = POLICY_PATH) -> Policy:
    """Parse and validate a policy. Raises DeckError with every error in it."""
    document = read_document(data, path)
    check_version(document, path, POLICY_VERSION)
    return build(Policy, document, path)
