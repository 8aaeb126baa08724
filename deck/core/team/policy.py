"""The policy's `approvals` and `overrides`. Each value is read by the lock's own reader."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, field_validator

from deck.core.authored import Authored
from deck.lock import rules
from deck.lock.overrides import Allowance
from deck.lock.quorum import Quorum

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
)
Names = Annotated[tuple[str, ...], BeforeValidator(rules.names)]


class ApprovalRule(Authored):
    paths: Annotated[tuple[str, ...], BeforeValidator(rules.patterns)]
    count: Annotated[int, BeforeValidator(rules.head_count)] = 1
    reviewers: Names = ()

    @property
    def quorum(self) -> Quorum:
        return Quorum(self.paths, self.count, self.reviewers)


class OverrideRule(Authored):
    gates: Names = ()
    gaps: Names = ()
    reviewers: Names = ()

    @field_validator("gaps")
    @classmethod
    def _can_block(cls, codes: tuple[str, ...]) -> tuple[str, ...]:
        for code in codes:
            if code not in BLOCKING_GAPS:
                known = ", ".join(BLOCKING_GAPS)
                raise ValueError(f'"{code}" is not a blocking gap. These are: {known}')
        return codes

    @property
    def allowance(self) -> Allowance:
        return Allowance(self.gates, self.gaps, self.reviewers)


# A key that is absent from `info.data` has a fault of its own, which is reported already.
def _can_be_met(rule: ApprovalRule, info: ValidationInfo) -> ApprovalRule:
    if "reviewers" in info.data:
        rule.quorum.check(info.data["reviewers"])
    return rule


def _can_be_used(rule: OverrideRule, info: ValidationInfo) -> OverrideRule:
    if {"reviewers", "gates"} <= info.data.keys():
        rule.allowance.check(info.data["reviewers"], info.data["gates"])
    return rule


ApprovalRules = Annotated[
    tuple[Annotated[ApprovalRule, AfterValidator(_can_be_met)], ...], BeforeValidator(rules.entries)
]
OverrideRules = Annotated[
    tuple[Annotated[OverrideRule, AfterValidator(_can_be_used)], ...],
    BeforeValidator(rules.entries),
]
