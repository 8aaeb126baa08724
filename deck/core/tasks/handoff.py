"""Where a task stands. Nothing here is read from a stored verdict."""

from dataclasses import dataclass
from typing import Any, Literal

from deck.core.contract_hash import contract_hash
from deck.core.diagnostics import Diagnostic
from deck.core.evidence import Evidence
from deck.core.gates import GateResult
from deck.core.merging import Assessment, Gap
from deck.core.tasks.gaps import of_outcome
from deck.core.tasks.records import Receipt, Snapshot
from deck.core.times import parse_time, to_iso

TaskState = Literal["pending", "in_progress", "verified", "failed"]
NO_EXIT_CODE = -1  # the record has no way to say that the command did not run, or did not end
_JUDGED = ("pass", "fail", "timeout")
_UNRUN = ("blocked", "interrupted")


@dataclass(frozen=True)
class Handoff:
    snapshot: Snapshot
    receipt: Receipt | None = None  # the latest
    received_at: float | None = None
    closed: bool = False  # its run has ended
    faults: tuple[Gap, ...] = ()  # found without running anything; any one bars verifying
    hints: tuple[Gap, ...] = ()
    patched: Assessment | None = None  # the pinned commit against the receipt's
    check: GateResult | None = None  # on the patched tree
    evidence: Evidence | None = None  # behind `check`, if it is trusted
    problem: Diagnostic | None = None  # why the pinned commit cannot be read

    @property
    def commit(self) -> str | None:
        """With the patch applied. For a receipt with no patch, the pinned commit itself."""
        return self.patched.candidate.head if self.patched else None

    @property
    def has_verdict(self) -> bool:
        """A check that could not run says nothing about the agent's claim."""
        if self.receipt is None:
            return False
        status = self.check.status if self.check else None
        return status in _JUDGED or bool(self.faults and status in (None, *_UNRUN))

    @property
    def verified(self) -> bool:
        return self.check is not None and self.check.status == "pass" and not self.faults

    @property
    def state(self) -> TaskState:
        if self.verified:
            return "verified"
        if self.has_verdict or self.closed or (self.check and self.check.status in _UNRUN):
            return "failed"
        return "in_progress" if self.receipt else "pending"

    @property
    def mergeable(self) -> bool:
        vouched = self.receipt is not None and self.receipt.claims.success
        return self.verified and vouched and bool(self.patched and self.patched.changes)

    @property
    def gaps(self) -> tuple[Gap, ...]:
        outcome: tuple[Gap, ...] = ()
        if self.receipt and self.check:
            outcome = (*of_outcome(self.snapshot, self.receipt, self.check, sound=not self.faults),)
        return (*self.faults, *outcome, *self.hints)

    def verification(self, output: str) -> dict[str, Any] | None:
        """LexRunner's EngineVerification_v1. deck keeps both of a command's streams in one log."""
        receipt, evidence = self.receipt, self.evidence
        if receipt is None or not self.has_verdict:
            return None
        ended = (parse_time(evidence.started_at) or 0) + evidence.seconds if evidence else 0
        code, patch = evidence.exit_code if evidence else None, receipt.claims.patch
        return {
            "task_id": self.snapshot.task_id,
            "timestamp": to_iso(max(ended, self.received_at or 0)),
            "snapshot_hash": self.snapshot.snapshot_hash,
            "receipt_hash": contract_hash(receipt.record),
            "verified": self.verified,
            "cmd_ran": self.snapshot.verification.cmd,
            "exit_code": NO_EXIT_CODE if code is None else code,
            "stdout_snip": output,
            "stderr_snip": "",
            **({"patch_hash": contract_hash(patch)} if patch else {}),
            "patch_applied": bool(patch) and self.patched is not None,
            "agent_claimed": receipt.claims.success,
            "trust_gap": receipt.claims.success != self.verified,
            "failures": self._failures(),
        }

    def _failures(self) -> list[dict[str, str]]:
        found = [
            {"type": gap.code, "message": gap.message, **({"file": gap.path} if gap.path else {})}
            for gap in self.faults
        ]
        if (check := self.check) and check.status != "pass":
            found.append(
                {"type": check.failure_kind or check.status, "message": check.reason or ""}
            )
        return found
