"""The pre-receive hook. It runs from a zipapp in the forge, and any error refuses the push."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from deck.lock.history import History
from deck.lock.probe import SEALED, is_sealed, probe_ref
from deck.lock.refs import ANCHORS, LOCK_REF, REPLACEMENTS, WRITTEN_ONCE, overlaps, shadows
from deck.lock.rule import Verdict, judge, rules_at

_ASK = "To land a change, commit it on a branch of your own and run `deck request BRANCH`."
_WAY_OUT = (
    "To mend it, the forge's owner runs there: `git fetch WORKSPACE +BRANCH:refs/heads/{root}`, "
    "naming a branch with a valid policy, then `deck protect --new-anchor .`"
)


@dataclass(frozen=True)
class Settings:
    """Fixed by `deck protect`, so that no push can change them."""

    lock_id: str
    root: str
    anchors: tuple[str, ...]


class Door:
    """Judges the updates of one push against the forge as it stands before that push."""

    def __init__(self, history: History, settings: Settings) -> None:
        """Raises ValueError if the policy cannot say which branches are protected."""
        self._history, self._settings = history, settings
        self._refs = history.refs()
        root = settings.root
        if f"refs/heads/{root}" not in self._refs:
            raise ValueError(f"the root branch {root} is gone")
        self._root_tip = self._refs[f"refs/heads/{root}"]
        rules = rules_at(history, self._root_tip, f"the policy on {root}")
        self._protected = {
            branch: history.points_at(f"refs/heads/{branch}") for branch in (root, *rules.protected)
        }

    def objection(self, old: str, new: str, ref: str) -> str | None:
        """Why this update may not happen."""
        if not ref.startswith("refs/"):
            return "Only names under refs/ can be pushed."
        moved = self._history.points_at(ref)
        before, after = (sha if sha.strip("0") else None for sha in (old, new))
        branches = [branch for branch, end in self._protected.items() if end == moved]
        if branches:
            reasons = (self._protected_update(branch, before, after) for branch in branches)
        else:
            reasons = (self._other_update(name, before, after) for name in (ref, moved))
        return next(filter(None, reasons), None)

    def _other_update(self, ref: str, old: str | None, new: str | None) -> str | None:
        if overlaps(ref, LOCK_REF) or overlaps(ref, ANCHORS):
            return "Only `deck protect` changes this ref."
        if any(overlaps(ref, place) for place in WRITTEN_ONCE):
            created = new and not old and ref not in self._refs and ref.startswith(WRITTEN_ONCE)
            return None if created else "A signed record is written once, and then stays."
        # The exact name must exist: on macOS, deleting MAIN would delete main.
        if new is None and ref in self._refs:
            return None
        if overlaps(ref, REPLACEMENTS):
            return "A replace ref would change what git shows for a commit."
        for branch in self._protected:
            if shadows(ref, branch):
                return f"This name clashes with the protected branch {branch}. Choose another."
        return None

    def _protected_update(self, branch: str, old: str | None, new: str | None) -> str | None:
        if new is None:
            return f"{branch} is protected, and is never deleted."
        # `old` is only the pusher's word.
        if old != self._refs.get(f"refs/heads/{branch}"):
            return f"{branch} has moved since this push began."
        if not self._history.has_commit(new):
            return f"{branch} is protected, and {new[:12]} is not a commit."
        if old is None:
            if self._may_start_at(new):
                return None
            return f"{branch} is protected, and can start only at an anchor or an approved commit."
        if not self._history.leads_to(old, new):
            return f"{branch} is protected, and {new[:12]} does not build on its tip {old[:12]}."
        while new != old:
            verdict = self._judge(new, branch, landing=True)
            if not verdict.approved:
                return f"{branch} is protected, and {new[:12]} is no approval: {verdict.reason}."
            new = self._history.commit(new).parents[0]
        return None

    def _may_start_at(self, commit: str) -> bool:
        tips = {branch: self._refs.get(f"refs/heads/{branch}") for branch in self._protected}
        return commit in self._settings.anchors or any(
            tip
            and self._history.leads_to(commit, tip)
            and self._judge(commit, branch, landing=False).approved
            for branch, tip in tips.items()
        )

    def _judge(self, commit: str, branch: str, *, landing: bool) -> Verdict:
        """A commit that has already landed is judged as the audit judges it."""
        return judge(
            self._history,
            commit,
            target=branch,
            root=self._settings.root,
            root_tip=self._root_tip,
            lock_id=self._settings.lock_id if landing else None,
            current=landing,
        )


def refusals(history: History, settings: Settings, updates: Iterable[str]) -> list[str]:
    """What to tell the pusher. Nothing means that the push is accepted."""
    try:
        door = Door(history, settings)
    except ValueError as cause:
        return [f"Every push is refused, since {cause}.", _WAY_OUT.format(root=settings.root)]
    lines = []
    for update in updates:
        old, new, ref = update.split(" ", 2)
        if reason := door.objection(old, new, ref):
            lines.append(f"Refused {ref}. {reason}")
    return [*lines, _ASK] if lines else []


def main(lock_id: str, root: str, anchors: Iterable[str]) -> int:
    try:
        # A forced SSH command may come with a PATH that lacks ssh-keygen.
        os.environ["PATH"] = os.pathsep.join(filter(None, (os.environ.get("PATH"), os.defpath)))
        updates = [os.fsdecode(line) for line in sys.stdin.buffer.read().split(b"\n") if line]
        history = History(os.environ.get("GIT_DIR", "."), os.environ)
        lines = refusals(history, Settings(lock_id, root, tuple(anchors)), updates)
        probing = any(update.endswith(f" {probe_ref(root)}") for update in updates)
        if lines and probing and is_sealed(os.environ.get("GIT_DIR", ".")):
            lines.append(SEALED)
    except Exception as cause:
        lines = [
            f"The push is refused, since it could not be checked: {type(cause).__name__}: {cause}",
            "If this lasts, the forge's owner should run `deck protect` again.",
        ]
    for line in lines:
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line[:1000])
        sys.stderr.buffer.write(f"deck: {shown}\n".encode())
    return 1 if lines else 0
