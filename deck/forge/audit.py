"""Walks each protected branch from its anchor, and raises an alarm for what nobody approved.

A policy that arrived unapproved is not trusted until a reviewer from the earlier policy
acknowledges it. Otherwise an agent could list its own key, and then approve and acknowledge its own
commits.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from deck.forge.commit_verifier import AuditEntry, CommitVerifier
from deck.forge.pins import Pin, rules_at
from deck.git.mirror import Mirror
from deck.git.mirror_store import ACKNOWLEDGEMENTS, present_objects
from deck.git.remote import HEADS, RefListing
from deck.lock.rules import POLICY_PATH, Rules
from deck.lock.signature import signer
from deck.model.diagnostics import NEWER, newer_version
from deck.model.digests import canonical, digest
from deck.model.forge import Alarm
from deck.model.times import to_iso

NAMESPACE = "deck-acknowledgement"
REFS = ACKNOWLEDGEMENTS
DELETED = "deleted"  # in a subject, in place of the new tip
_VERSION = 1
_MAX_BYTES = 16 << 10
_MAX_DROPPED_COMMITS = 200


class Acknowledgement(NamedTuple):
    """A signed statement that accepts one alarm."""

    id: str  # the statement's digest, since anyone can wrap the same statement in another blob
    code: str
    branch: str
    subject: str
    key: str  # the key that signed it; the audit checks that it is a reviewer's
    dropped: tuple[str, ...] = ()  # the commits that a rewrite removed from the branch


def statement(mirror: Mirror, alarm: Alarm, now: float) -> bytes:
    """Return the bytes that a reviewer signs to acknowledge an alarm."""
    fields = {"code": alarm.code, "branch": alarm.branch, "subject": alarm.subject}
    dropped = _dropped_commits(mirror, alarm.subject) if alarm.code == "history_rewritten" else []
    return canonical({"version": _VERSION, "at": to_iso(now), **fields, "dropped": dropped})


def envelope(signed: bytes, signature: str) -> bytes:
    """Return the blob that stores a statement with its signature."""
    return canonical({"statement": signed.decode(), "signature": signature})


def forge_blobs(listing: RefListing) -> list[str]:
    """Return the acknowledgement blobs that the forge has."""
    return [blob for ref, blob in listing.refs.items() if ref.startswith(REFS)]


def own_blobs(mirror: Mirror) -> list[str]:
    """Return the acknowledgement blobs that this user made, whether or not the forge has them."""
    return mirror.objects_under(REFS)


def read_acknowledgements(mirror: Mirror, blobs: Iterable[str]) -> list[Acknowledgement]:
    """Parse and verify the blobs. Anyone who can push can add one, so invalid ones are skipped."""
    return [found for blob in sorted(set(blobs)) if (found := _read_acknowledgement(mirror, blob))]


def _dropped_commits(mirror: Mirror, span: str) -> list[str]:
    """List the commits that a rewrite removed. Another user may have last audited any of them."""
    old, _, new = span.partition("..")
    if not present_objects(mirror.git, [old]):  # The alarm outlives a commit that was lost.
        return []
    remaining = () if new == DELETED else ("--exclude-first-parent-only", f"^{new}")
    return mirror.first_parents(old, f"--max-count={_MAX_DROPPED_COMMITS}", *remaining)


def _named_runs(mirror: Mirror, commits: list[str], branch: str) -> list[tuple[str, str]]:
    """Return each commit with its run trailer, if its trailers name `branch` as the target."""
    if not commits:
        return []
    values = (f"%(trailers:key={key},valueonly)" for key in ("Deck-Target", "Deck-Run"))
    options = ("--no-walk=unsorted", "-z", f"--format=%H {' '.join(values)}", "--stdin")
    listing = mirror.git("log", *options, stdin="\n".join(commits).encode()).text
    rows = (row.split() for row in listing.split("\0"))
    return [(row[0], row[2]) for row in rows if len(row) == 3 and row[1] == HEADS + branch]


def _read_acknowledgement(mirror: Mirror, blob: str) -> Acknowledgement | None:
    size = mirror.git.attempt("cat-file", "-s", blob)
    if size.code != 0 or int(size.text) > _MAX_BYTES:
        return None
    try:
        outer = json.loads(mirror.git.attempt("cat-file", "blob", blob).out)
        fields = json.loads(outer["statement"])
        key = signer(outer["statement"].encode(), outer["signature"], NAMESPACE)
        if key and newer_version(outer["statement"], _VERSION):
            return Acknowledgement(digest(fields), NEWER, "", "", key)  # It matches no alarm.
        if key is None or fields["version"] != _VERSION:
            return None
        code, branch, subject = (str(fields[name]) for name in ("code", "branch", "subject"))
        dropped = tuple(map(str, fields.get("dropped", ())))
        return Acknowledgement(digest(fields), code, branch, subject, key, dropped)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


@dataclass(frozen=True)
class Audit:
    """The result of an audit: a verdict for each commit, and the open alarms."""

    entries: tuple[AuditEntry, ...]  # the root first; oldest first within a branch
    alarms: tuple[Alarm, ...]  # those that nobody has acknowledged
    cleared: tuple[dict[str, str], ...]  # acknowledged rewrites and moves of the forge
    trusted: Rules  # its reviewers are those whose acknowledgement counts
    earlier: tuple[AuditEntry, ...] = ()  # approvals up to an anchor, whose runs stay merged
    # Accepted commits that have an approval's trailers but no valid signature, as after a rewrite
    # of the history. The keys are the branch and the run trailer.
    rewritten: Mapping[tuple[str, str], str] = field(default_factory=dict)

    @cached_property
    def all_entries(self) -> tuple[AuditEntry, ...]:
        """The approvals up to each anchor, then the entries since."""
        return (*self.earlier, *self.entries)

    @cached_property
    def by_run(self) -> dict[str, AuditEntry]:
        """The approvals by run trailer. For a pull request, use `ForgeSnapshot.approval_of`."""
        return {entry.run: entry for entry in self.all_entries if entry.approved and entry.run}

    @cached_property
    def approved_commits(self) -> frozenset[str]:
        return frozenset(entry.commit for entry in self.all_entries if entry.approved)


class Auditor:
    """Runs one audit, and moves `pin` forward as far as the forge's history allows."""

    def __init__(
        self,
        source: str,
        mirror: Mirror,
        pin: Pin,
        acknowledgements: list[Acknowledgement],
        fallback_rules: Rules | None = None,
    ) -> None:
        self._source, self._mirror, self._pin = source, mirror, pin
        self._acknowledgements = acknowledgements
        self._alarms: list[Alarm] = []
        self._policy_changes: set[str] = set()  # commits with a `policy_changed` alarm
        self._untrusted: set[str] = set()  # root commits whose policy is not trusted
        self._trusted = rules_at(mirror, pin.trusted) or fallback_rules or Rules((pin.root,), {})

    def follow_move(self, origin: str) -> bool:
        """Move the pin to `origin` if a reviewer has acknowledged that. Return whether it moved."""
        if origin == self._pin.forge:
            return False
        message = (
            f"The remote is now {origin}, but this deck pinned the forge at {self._pin.forge}."
        )
        subject = f"{self._pin.forge} -> {origin}"
        alarm = Alarm(self._source, "forge_changed", self._pin.root, subject, message)
        if not self._clear_or_alarm(alarm, lambda signed: signed.subject == subject):
            return False
        self._pin.forge, self._pin.outdated = origin, False
        return True

    def audit(
        self,
        listing: RefListing,
        anchor_for: Callable[[str], str],
        verifier_for: Callable[[str, str], CommitVerifier],
    ) -> Audit:
        """Audit every protected branch. Raises DeckError.

        `anchor_for` takes a newly protected branch. `verifier_for` takes the root branch and its
        tip.
        """
        pin = self._pin
        root_tip = listing.tip(pin.root) or pin.tips.get(pin.root, pin.trusted)
        verifier = verifier_for(pin.root, root_tip)
        intact = self._advance(pin.root, listing.tip(pin.root))
        entries, trusted = self._walk_root(root_tip, verifier)
        if intact and (rules := rules_at(self._mirror, trusted)):
            pin.trusted, self._trusted = trusted, rules
        others = [branch for branch in self._trusted.protected if branch != pin.root]
        for branch in others:
            if (tip := listing.tip(branch)) and branch not in pin.anchors:
                pin.anchors[branch] = pin.tips[branch] = anchor_for(branch)
            self._advance(branch, tip)
            if tip:
                commits = self._commits_since(tip, pin.anchors[branch])
                entries += [self._entry(verifier, each, branch, self._trusted) for each in commits]
        for branch in pin.anchors.keys() - {pin.root, *others}:
            del pin.anchors[branch]
            pin.tips.pop(branch, None)
        earlier = [
            each for name, at in pin.anchors.items() for each in verifier.approvals_up_to(at, name)
        ]
        entries += verifier.merges_elsewhere(pin.anchors)
        entries = [self._alarm_if_unapproved(entry) for entry in entries]
        rewritten = self._rewritten_approvals(verifier, earlier, entries)
        verifier.save()
        alarms, cleared = tuple(map(self._with_upgrade_note, self._alarms)), tuple(pin.cleared)
        return Audit(tuple(entries), alarms, cleared, self._trusted, tuple(earlier), rewritten)

    def _rewritten_approvals(
        self, verifier: CommitVerifier, earlier: list[AuditEntry], entries: list[AuditEntry]
    ) -> dict[tuple[str, str], str]:
        """Find the runs named by unsigned commits that an anchor or a reviewer has accepted."""
        approved = {each.commit for each in earlier}
        found: dict[tuple[str, str], str] = {}
        for branch, anchor in self._pin.anchors.items():
            commits = [c for c in verifier.with_trailers_up_to(anchor, branch) if c not in approved]
            commits += [e.commit for e in entries if e.branch == branch and e.acknowledged_by]
            found |= {(branch, run): c for c, run in _named_runs(self._mirror, commits, branch)}
        return found

    def _with_upgrade_note(self, alarm: Alarm) -> Alarm:
        unread = (each.key for each in self._acknowledgements if each.code == NEWER)
        if not any(map(self._trusted.reviewer_with, unread)):
            return alarm
        note = "A reviewer signed an acknowledgement in a newer format (newer_version)."
        return replace(alarm, message=f"{alarm.message} {note} Upgrade deck.")

    def _advance(self, branch: str, tip: str | None) -> bool:
        """Record `tip` as audited. After an unacknowledged rewrite, alarm and return False."""
        last = self._pin.tips.get(branch)
        if last is None or (tip and self._mirror.leads_to(last, tip)):
            self._pin.tips.update({branch: tip} if tip else {})
            return True
        change = "was deleted" if tip is None else f"was rewritten and is now at {tip[:7]}"
        message = f"{branch} {change}. This deck last saw it at {last[:7]}."
        if tip and branch == self._pin.root and not self._has_trusted_policy(tip):
            message += " The policy there is not the one that was in force."
        subject = f"{last}..{tip or DELETED}"

        def covers(signed: Acknowledgement) -> bool:
            old, _, new = signed.subject.partition("..")
            if last not in (old, *signed.dropped):
                return False
            if tip is None or new == DELETED:
                return new == (tip or DELETED)
            return self._mirror.leads_to(new, tip)

        alarm = Alarm(self._source, "history_rewritten", branch, subject, message)
        if not (accepted := self._clear_or_alarm(alarm, covers)):
            return False
        if tip is None:
            del self._pin.tips[branch]
            if branch != self._pin.root:
                del self._pin.anchors[branch]
            return True
        self._pin.tips[branch] = tip
        if not self._mirror.leads_to(self._pin.anchors[branch], tip):
            self._pin.anchors[branch] = accepted.subject.partition("..")[2]
        return True

    def _has_trusted_policy(self, commit: str) -> bool:
        read = self._mirror.read_file
        return read(commit, POLICY_PATH) == read(self._pin.trusted, POLICY_PATH)

    def _walk_root(self, tip: str, verifier: CommitVerifier) -> tuple[list[AuditEntry], str]:
        """Return the root branch's entries, and the newest commit whose policy is trusted."""
        trusted = anchor = self._pin.anchors[self._pin.root]
        rules = rules_at(self._mirror, anchor) or self._trusted
        changing = set(self._mirror.first_parents(tip, f"^{anchor}", "--", POLICY_PATH))
        entries, in_doubt, latest = [], False, anchor
        for commit in self._commits_since(tip, anchor):
            entry = self._entry(verifier, commit, self._pin.root, rules)
            if commit in changing:
                latest = commit
                if not entry.approved and entry.acknowledged_by is None:
                    message = f"{commit[:7]} changed the policy unapproved: {entry.reason}."
                    alarm = Alarm(self._source, "policy_changed", entry.branch, commit, message)
                    self._alarms.append(alarm)
                    self._policy_changes.add(commit)
                    in_doubt = True
            if in_doubt:
                self._untrusted.add(commit)
            elif latest == commit and (newer := rules_at(self._mirror, commit)):
                trusted, rules = commit, newer
            entries.append(entry)
        return entries, trusted

    def _entry(
        self, verifier: CommitVerifier, commit: str, branch: str, rules: Rules
    ) -> AuditEntry:
        entry = verifier.verify(commit, branch)
        if entry.policy in self._untrusted and not all(map(rules.reviewer_with, entry.keys)):
            reason = "its signer was listed by a change to the policy that nobody approved"
            entry = AuditEntry(commit, branch, approved=False, reason=reason)
        return entry if entry.approved else self._with_acknowledgement(entry, rules)

    def _alarm_if_unapproved(self, entry: AuditEntry) -> AuditEntry:
        if entry.approved or entry.acknowledged_by:
            return entry
        if entry.commit in self._policy_changes:
            return entry
        # A reviewer who joined later may also clear a commit that left the policy alone.
        entry = self._with_acknowledgement(entry, self._trusted)
        if entry.acknowledged_by is None:
            message = f"{entry.commit[:7]} reached {entry.branch} unapproved: {entry.reason}."
            alarm = Alarm(self._source, "unapproved_commit", entry.branch, entry.commit, message)
            self._alarms.append(alarm)
        return entry

    def _with_acknowledgement(self, entry: AuditEntry, rules: Rules) -> AuditEntry:
        signed = [
            rules.reviewer_with(each.key)
            for each in self._acknowledgements
            if (each.branch, each.subject) == (entry.branch, entry.commit)
        ]
        return replace(entry, acknowledged_by=next(filter(None, signed), None))

    def _clear_or_alarm(
        self, alarm: Alarm, covers: Callable[[Acknowledgement], bool]
    ) -> Acknowledgement | None:
        """Find an acknowledgement of `alarm`, or else add the alarm to the open ones.

        An acknowledgement is used only once, so that it cannot clear a repeat.
        """
        used = {each["acknowledgement"] for each in self._pin.cleared}
        for each in self._acknowledgements:
            fits = (each.code, each.branch) == (alarm.code, alarm.branch) and each.id not in used
            reviewer = self._trusted.reviewer_with(each.key)
            if fits and reviewer and covers(each):
                cleared_alarm = {"code": each.code, "branch": each.branch, "subject": each.subject}
                by = {"acknowledgement": each.id, "acknowledgedBy": reviewer}
                self._pin.cleared.append({**cleared_alarm, **by})
                return each
        self._alarms.append(alarm)
        return None

    def _commits_since(self, tip: str, anchor: str) -> list[str]:
        """List the commits after `anchor`, oldest first.

        Only the anchor's first parents stop the walk, since a merged head was never approved
        itself.
        """
        return self._mirror.first_parents(tip, "--exclude-first-parent-only", f"^{anchor}")[::-1]
