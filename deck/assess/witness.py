"""Checks what a journal only asserts: a reviewer's answer, a pass, a merge."""

import contextlib
import subprocess

from deck.assess.project import ForgeState
from deck.core.diagnostics import DeckError
from deck.core.digests import digest
from deck.core.evidence import Findings
from deck.core.procedures.course import ANSWER_NAMESPACE
from deck.lock.signature import signer
from deck.store.journal import RunDir
from deck.store.state import StateFile
from deck.verify.findings import read_findings


class Checker:
    def __init__(self, run_dir: RunDir, forge: ForgeState | None, *, merged: bool) -> None:
        self._run_dir, self._forge, self._merged = run_dir, forge, merged
        self._findings: dict[str, Findings] = {}

    def findings(self, tree: str, *, fresh: bool = False) -> Findings:
        if fresh or tree not in self._findings:
            self._findings[tree] = read_findings(self._run_dir, [tree])
        return self._findings[tree]

    def reviewer(self, statement: bytes, signature: str) -> str | None:
        """An answer that this user has once checked outlives its key's place in the policy."""
        file = StateFile("answers", str(self._run_dir.path))
        name = digest([digest(statement), signature])
        with contextlib.suppress(DeckError):
            if known := file.read().get("checked", {}).get(name):
                return str(known)
        try:
            key = signer(statement, signature, ANSWER_NAMESPACE)
        except (OSError, subprocess.SubprocessError):
            return None
        reviewer = self._forge.policy.rules.reviewer_with(key) if key and self._forge else None
        if reviewer:
            with contextlib.suppress(DeckError, OSError), file.editing() as record:
                record.setdefault("checked", {})[name] = reviewer
        return reviewer

    def passed(self, gate: str, tree: str) -> bool:
        """Any verifier may move a procedure on. Whether its result shows as a pass is not this."""
        signed = (each.evidence for each in self.findings(tree).attempts if each.signer)
        return any((each.gate, each.tree, each.status) == (gate, tree, "pass") for each in signed)

    def landed(self) -> bool:
        return self._merged


class Hearsay:
    """For a view-only source, where nothing can be checked. It notes what it was asked to take."""

    def __init__(self) -> None:
        self.took_a_grant = False

    def reviewer(self, statement: bytes, signature: str) -> str | None:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            if signer(statement, signature, ANSWER_NAMESPACE):
                self.took_a_grant = True
                return "an unchecked key"
        return None

    def passed(self, gate: str, tree: str) -> bool:
        return True

    def landed(self) -> bool:
        self.took_a_grant = True
        return True
