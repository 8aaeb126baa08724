"""A workspace and its forge, as read through this user's mirror."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from deck.forge import audit as acknowledgements
from deck.forge.audit import Audit, Auditor
from deck.forge.git_forge import GitForge, WorkspaceForge
from deck.forge.lock_rules import LockFacts
from deck.forge.mirror_upkeep import restore_pinned_commits, start_repack_if_due
from deck.forge.pins import (
    Pin,
    branch_anchor,
    first_pin,
    load_pin,
    lock_record,
    newer_lock,
    pin_lock,
    policy_at,
    rules_at,
    save_pin,
)
from deck.forge.protocol import DefaultPolicy, Forge, ForgeKind, ForgeSnapshot
from deck.forge.relocation import locate
from deck.forge.remote_choice import ORIGIN, forge_remote
from deck.git.mirror import Mirror
from deck.git.remote import HEADS, RefListing, Remote
from deck.git.workspace_refs import write_branch
from deck.lock.refs import LOCK_REF
from deck.lock.rules import POLICY_PATH, read_rules
from deck.model.diagnostics import DeckError, Diagnostic, error
from deck.model.events import MergeRequest
from deck.model.forge import Alarm
from deck.model.merge import Candidate
from deck.model.policy import Policy
from deck.runs.journal import RunDir
from deck.storage import files
from deck.storage.paths import RUNS, WorkspaceDirs


class Project:
    """A workspace and its forge, read through this user's pin and mirror.

    `subject` is given only for a source on another host, which is known by its name.
    """

    def __init__(
        self,
        dirs: WorkspaceDirs,
        kinds: Sequence[ForgeKind],
        source: str | None = None,
        subject: str = "",
    ) -> None:
        self.dirs = dirs
        self.local = Remote(subject or str(dirs.common_dir))
        self._kinds = kinds
        self._source = source or str(dirs.root)
        self._use_state(self.local.address)
        self._located = bool(subject)
        with contextlib.suppress(DeckError):  # `read_forge` tries again, and reports it.
            self._locate()

    def _use_state(self, subject: str) -> None:
        self.subject = subject
        self._forges: dict[tuple[str, str], Forge] = {}
        self._open_mirror()

    def _open_mirror(self) -> None:
        """Use a new `Mirror`. Caches are keyed on that object, so none of them applies to it."""
        self.mirror = Mirror(self.subject, self._mirror_sources)
        self._cached: tuple[object, ForgeSnapshot] | None = None
        self._has_pinned_commits = False

    def _mirror_sources(self) -> list[Remote]:
        """List the repositories that a damaged mirror can be refilled from, nearest first."""
        with contextlib.suppress(DeckError):  # `read_forge` reports a forge that it cannot use.
            pin = load_pin(self.subject)
            forge = self.forge_at(pin.forge if pin else self.origin()).remote
            return [self.local] if forge == self.local else [self.local, forge]
        return [self.local]

    def _locate(self) -> None:
        """Switch to the state that this user has for the workspace, under any earlier path."""
        if not self._located:
            if (subject := locate(self.dirs)) != self.subject:
                self._use_state(subject)
            self._located = True

    @property
    def host_fault(self) -> Diagnostic | None:
        """Why the workspace's host is not answering. Always None on this machine."""
        return None

    def read_forge(self, *, fresh: bool = False) -> ForgeSnapshot:
        """Read the forge, audit what is new (or all, if `fresh`), and advance the pin.

        Raises DeckError.
        """
        self._locate()
        self.mirror.check()
        try:
            snapshot = self._read_forge(fresh)
        except DeckError as cause:
            # The lock's rule runs git by itself, so the mirror has not seen this failure.
            if not self.mirror.recover(cause.diagnostic.message):
                raise
            snapshot = self._read_forge(fresh)
        start_repack_if_due(self.mirror, self.dirs)
        return snapshot

    def _read_forge(self, fresh: bool) -> ForgeSnapshot:
        with pin_lock(self.subject):
            if self.mirror.was_repaired:
                self._open_mirror()
                self.mirror.check()
            pin = load_pin(self.subject)
            is_first = pin is None
            origin = self._origin(pin)
            backend = self.forge_at(pin.forge if pin else origin)
            backend.refresh()
            if pin is None and (default := backend.default_policy()):
                return self._audit_without_policy(backend, default, fresh)
            pin = self._with_new_anchors(pin) if pin else self._first_pin(backend.remote)
            if not (is_first or self._has_pinned_commits):
                restore_pinned_commits(self.mirror, self.subject, pin, self._mirror_sources())
                self._has_pinned_commits = True
            listing, problem = self._fetch_refs(pin)
            blobs = self._acknowledgements(pin, listing, reachable=problem is None)
            if origin != pin.forge and self._auditor(pin, blobs).follow_move(origin):
                listing, problem = self._fetch_refs(pin)
            inputs = (origin, listing.refs, blobs, problem, pin, backend.sent_merges())
            if self._cached and self._cached[0] == inputs and not fresh:
                return self._cached[1]
            problem = problem or newer_lock(self.mirror, listing)
            snapshot = replace(self._audit(pin, origin, listing, blobs, fresh), problem=problem)
            save_pin(self.subject, pin)
            self._cached = (inputs, snapshot)
        if is_first and self.local.path:
            locate(self.dirs)  # Records where the new pin's workspace is.
        return snapshot

    def read_branches(self) -> RefListing:
        """List the workspace's own branches. Raises DeckError."""
        return self.local.list_refs(timeout=10)

    def candidate(
        self, forge: ForgeSnapshot, branches: RefListing, request: MergeRequest
    ) -> Candidate:
        """Fetch the request's head and merge it with the target in the mirror. Raises DeckError."""
        protected = request.target in forge.policy.protected
        base = forge.listing.tip(request.target) if protected else None
        head = branches.tip(request.branch)
        if base is None or head is None:
            return Candidate(request.target, request.branch, base, head, None)
        self.mirror.fetch(self.local, [head], strict=True)
        self.mirror.check_well_formed(base, head)
        return Candidate(request.target, request.branch, base, head, *self.mirror.merge(base, head))

    def write_branch(self, name: str, commit: str, expected_tip: str | None) -> None:
        """Point a workspace's branch at a commit of the mirror. Raises DeckError.

        The branch must be at `expected_tip`, or not exist if that is None.
        """
        write_branch(self.mirror, self.dirs.common_dir, name, commit, expected_tip)

    def new_run_dir(self) -> RunDir:
        """Return the directory for a new run, named with a new id."""
        from ulid import ULID

        return RunDir(self.dirs.common_dir, (*RUNS, str(ULID())))

    def origin(self) -> str:
        """Return the address of the forge that the workspace names. Raises DeckError."""
        return forge_remote(self.dirs).remote.address

    def forge_at(self, address: str) -> Forge:
        """Return the forge at an address, of whichever kind recognises it. Raises DeckError."""
        key = (address, self.local.address)
        if key not in self._forges:
            hosted = next(filter(None, (kind.open(address, self) for kind in self._kinds)), None)
            remote = self._plain_remote(address)
            plain = WorkspaceForge if remote == self.local else GitForge
            self._forges[key] = hosted or plain(remote, self, self._kinds)
        return self._forges[key]

    def add_agent_facts(self, forge: ForgeSnapshot, facts: LockFacts) -> LockFacts:
        """Add what can be learnt about the agents' account. On this machine, nothing more."""
        return facts

    def _plain_remote(self, address: str) -> Remote:
        return Remote(address)

    def run_dirs(self, wanted: Callable[[str], bool]) -> list[RunDir]:
        """List at least the `wanted` runs that have requested a merge. Raises DeckError."""
        top = self.dirs.common_dir
        names = (name for name in files.names(top, *RUNS) if not name.startswith("."))
        return [RunDir(top, (*RUNS, name)) for name in names if wanted(name)]

    def _origin(self, pin: Pin | None) -> str:
        """Return the forge address that the workspace names now, to compare with the pin."""
        try:
            if pin and pin.forge == str(self.dirs.common_dir) and not pin.any_remote:
                # It may have had this remote all along, so only `origin` counts as a change.
                named = forge_remote(self.dirs)
                return named.remote.address if named.name == ORIGIN else pin.forge
            return self.origin()
        except DeckError:
            if pin is None:
                raise
            return pin.forge  # If deck cannot use the origin, the pinned forge still applies.

    def _audit_without_policy(
        self, backend: Forge, default: DefaultPolicy, fresh: bool
    ) -> ForgeSnapshot:
        """Audit a hosted repository that has no policy file, under the forge's own rules."""
        pin, listing, policy = default.pin, default.listing, default.policy
        sent = backend.sent_merges()
        blobs = self._acknowledgements(pin, listing, reachable=default.problem is None)
        inputs = (pin.forge, listing.refs, blobs, default.problem, policy, sent)
        if self._cached and self._cached[0] == inputs and not fresh:
            return self._cached[1]
        signed = acknowledgements.read_acknowledgements(self.mirror, blobs)
        audit = Auditor(self._source, self.mirror, pin, signed, policy.rules).audit(
            listing, pin.anchors.__getitem__, partial(backend.commit_verifier, listing, fresh=fresh)
        )
        # Nobody has agreed that commits need approval, so only this user's own merges can alarm.
        own = {commit for commit, _ in sent}
        snapshot = ForgeSnapshot(
            backend=backend,
            root=pin.root,
            listing=listing,
            policy=policy,
            policy_commit=listing.tip(pin.root) or pin.trusted,
            lock_id=None,
            audit=replace(audit, alarms=tuple(a for a in audit.alarms if a.subject in own)),
            problem=default.problem,
            has_policy=False,
        )
        self._cached = (inputs, snapshot)
        return snapshot

    def _with_new_anchors(self, pin: Pin) -> Pin:
        """Return the pin, with the forge's new anchors if this user has set some."""
        if pin.outdated:
            with contextlib.suppress(DeckError):  # `_fetch_refs` reports an unreachable forge.
                renewed = self._first_pin(self.forge_at(pin.forge).remote)
                return replace(renewed, cleared=pin.cleared, any_remote=pin.any_remote)
        return pin

    def _first_pin(self, remote: Remote) -> Pin:
        listing = remote.list_refs()
        # Where the workspace is its own forge, HEAD is whatever an agent has checked out.
        default = "" if remote == self.local else listing.default_branch or ""
        try:
            draft = files.read(self.dirs.root, *POLICY_PATH.split("/"))
        except DeckError:
            draft = None
        hints = [default]
        with contextlib.suppress(ValueError):  # The draft is only a hint at the root branch.
            hints.append(read_rules(draft or b"").protected[0])
        if pin := first_pin(self.mirror, remote, listing, hints):
            return replace(pin, any_remote=True)
        if draft is None:
            message = f"There is no {POLICY_PATH} on the forge."
            raise error("policy_missing", remote.address, message, "Run `deck init` to write one.")
        steps = "Commit it to" if remote == self.local else "Commit it and push it to"
        advice = f"{steps} {hints[-1] or 'the default branch'}: deck reads rules only from there."
        message = f"{POLICY_PATH} is in the working tree, but not on the forge yet."
        raise error("policy_not_on_forge", remote.address, message, advice)

    def _fetch_refs(self, pin: Pin) -> tuple[RefListing, Diagnostic | None]:
        """Fetch the protected branches and deck's refs. If that fails, return the last listing."""
        backend = self.forge_at(pin.forge)
        remote = backend.remote
        try:
            listing = remote.list_refs()
            self.mirror.fetch(remote, filter(None, [listing.tip(pin.root)]))
            branches = {pin.root, *pin.anchors}
            for commit in filter(None, (listing.tip(pin.root), pin.trusted)):
                rules = rules_at(self.mirror, commit)
                branches.update(rules.protected if rules else ())
            needed = {LOCK_REF, *(HEADS + branch for branch in branches)}
            refs = {
                ref: name
                for ref, name in listing.refs.items()
                if ref in needed or ref.startswith("refs/deck/")
            }
            self.mirror.fetch(remote, [refs[ref] for ref in needed & refs.keys()])
            self.mirror.fetch(remote, backend.approval_objects(listing))
        except DeckError as cause:
            if not pin.refs:
                raise
            return RefListing(pin.refs), cause.diagnostic
        pin.refs = refs
        return RefListing(refs), None

    def _acknowledgements(self, pin: Pin, listing: RefListing, *, reachable: bool) -> list[str]:
        """Return the acknowledgement blobs: this user's, and the forge's that could be fetched."""
        shared = acknowledgements.forge_blobs(listing)
        with contextlib.suppress(DeckError):  # One that cannot be fetched clears nothing.
            self.mirror.fetch(self.forge_at(pin.forge).remote, shared if reachable else ())
        return [*acknowledgements.own_blobs(self.mirror), *filter(self.mirror.has, shared)]

    def _audit(
        self, pin: Pin, origin: str, listing: RefListing, blobs: list[str], fresh: bool
    ) -> ForgeSnapshot:
        backend = self.forge_at(pin.forge)
        remote, auditor = backend.remote, self._auditor(pin, blobs)
        auditor.follow_move(origin)
        root_tip = listing.tip(pin.root) or pin.trusted
        audit = auditor.audit(
            listing,
            lambda branch: branch_anchor(self.mirror, remote, listing, branch, root_tip),
            partial(backend.commit_verifier, listing, fresh=fresh),
        )
        for setup_problem in backend.setup_problems(listing)[:1]:
            audit = replace(
                audit, alarms=tuple(_with_advice(each, setup_problem) for each in audit.alarms)
            )
        policy, policy_problem = self._policy(pin, root_tip, audit)
        lock_id = lock_record(self.mirror, remote, listing).get("id")
        return ForgeSnapshot(
            backend=backend,
            root=pin.root,
            listing=listing,
            policy=policy,
            policy_commit=root_tip,
            lock_id=lock_id,
            audit=audit,
            policy_problem=policy_problem,
        )

    def _policy(self, pin: Pin, root_tip: str, audit: Audit) -> tuple[Policy, Diagnostic | None]:
        """Return the root's policy, or the last good one while it is under an alarm or broken."""
        in_doubt = any(alarm.blocks and alarm.branch == pin.root for alarm in audit.alarms)
        commit = pin.trusted if in_doubt else root_tip
        try:
            return policy_at(self.mirror, commit, pin.root), None
        except DeckError as broken:
            for older in self.mirror.first_parents(pin.trusted, "--", POLICY_PATH):
                with contextlib.suppress(DeckError):  # The first error is returned or raised.
                    return policy_at(self.mirror, older, pin.root), broken.diagnostic
            raise

    def _auditor(self, pin: Pin, blobs: list[str]) -> Auditor:
        found = acknowledgements.read_acknowledgements(self.mirror, blobs)
        return Auditor(self._source, self.mirror, pin, found)


class RepoSnapshot(NamedTuple):
    """The forge and the workspace's branches at one moment."""

    project: Project
    forge: ForgeSnapshot
    branches: RefListing


def _with_advice(alarm: Alarm, setup_problem: Diagnostic) -> Alarm:
    """Add setup advice to an alarm.

    The alarm stays, since anyone who can push can make a forge look like another kind.
    """
    if alarm.code not in ("unapproved_commit", "policy_changed"):
        return alarm
    return replace(alarm, message=f"{alarm.message} {setup_problem.suggestion}")
