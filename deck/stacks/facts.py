"""Gathers the facts for `check_stack`: which requests share commits, and what holds them.

Journals and one cached commit graph say which requests share a commit with the one being checked.
Only those are assessed, and without this check, so two that contain each other cause no recursion.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, starmap
from typing import NamedTuple
from weakref import WeakKeyDictionary

from deck.forge.commit_verifier import AuditEntry
from deck.forge.project import Project, RepoSnapshot
from deck.forge.protocol import ForgeSnapshot
from deck.git.mirror import Mirror, is_hash
from deck.git.remote import RefListing, Remote
from deck.merge.facts import RunContext
from deck.merge.verdict import MergeFacts
from deck.model.diagnostics import DeckError
from deck.model.events import Run
from deck.model.merge import Assessment, Candidate
from deck.model.text import listed
from deck.procedures.state import ProcedureState
from deck.runs.journal import RunDir
from deck.runs.notes import CheckedJournal
from deck.sources.source import Source
from deck.stacks.landed import LandedRequests
from deck.stacks.parents import Commits, LandedRequest, OpenRequest
from deck.stacks.request_index import (
    IndexedRequest,
    RequestIndex,
    first_asked_at,
    record_hold,
    recorded_holds,
)
from deck.stacks.rules import HeldWorkFacts, Hold, RequestFacts
from deck.workspace.workspace import Workspace


class OtherRequest(NamedTuple):
    """Another request, assessed without this check."""

    journal: CheckedJournal
    procedure_state: ProcedureState | None
    merge: Assessment
    run_dir: RunDir
    facts: MergeFacts


AssessOther = Callable[[RunDir], OtherRequest | None]


class UnlandedCommits:
    """The commits of each head that none of `tips` has. One git call serves any number of heads."""

    def __init__(self, mirror: Mirror, tips: frozenset[str]) -> None:
        self._mirror, self.tips = mirror, tips
        self.by_head: dict[str, frozenset[str]] = {}
        self._parents: dict[str, list[str]] = {}
        self._absent: set[str] = set()  # heads that the mirror did not have

    def load(self, heads: Iterable[str], present: Collection[str] = ()) -> None:
        """Add `heads`. One that was absent is tried again if it is in `present`."""
        new = {head for head in heads if head not in self.by_head}
        if not (wanted := {head for head in new if head not in self._absent or head in present}):
            return
        lines = [*filter(is_hash, wanted), *(f"^{tip}" for tip in self.tips), ""]
        options = ("--ignore-missing", "--parents", "--stdin")
        found = self._mirror.git("rev-list", *options, stdin="\n".join(lines).encode())
        parents = {commit: rest for commit, *rest in map(str.split, found.text.splitlines())}
        self._parents |= parents
        for head in wanted:
            if head in parents or self._mirror.has(head):
                self.by_head[head] = _reachable(parents, head)
            else:
                self._absent.add(head)

    def of(self, head: str) -> frozenset[str]:
        return self.by_head.get(head, frozenset())

    def ancestors(self, commit: str) -> frozenset[str]:
        """Return the unlanded history of any commit of a head that has been loaded."""
        return _reachable(self._parents, commit)

    def merges(self, head: str) -> list[tuple[str, list[str]]]:
        """Return each of a head's commits that has two parents, with those."""
        return [(c, self._parents[c]) for c in sorted(self.of(head)) if len(self._parents[c]) == 2]

    def landed_parents_of(self, commits: frozenset[str]) -> set[str]:
        """Return the landed commits that a head's `commits` are built on."""
        return self._parents_of(commits) - commits

    def newest(self, commits: frozenset[str]) -> tuple[str, ...]:
        """Return those of `commits` that are not the parent of another."""
        return tuple(sorted(commits - self._parents_of(commits)))

    def _parents_of(self, commits: Iterable[str]) -> set[str]:
        return {parent for commit in commits for parent in self._parents[commit]}


class SharedWork(NamedTuple):
    """An open request, and the requests that it shares commits with."""

    request: OpenRequest
    others: Mapping[str, OtherRequest | None]  # those with no approval; None if it is unreadable
    open: tuple[OpenRequest, ...]
    landed: tuple[LandedRequest, ...]
    commits: UnlandedCommits
    held: HeldWorkFacts


class HeldWorkReader:
    """Reads and caches the `SharedWork` of one source's requests. Any thread may call it."""

    def __init__(self, source: Source, project: Project) -> None:
        self.project = project
        self._index = RequestIndex(source, project)
        self._landed = LandedRequests(source, project)
        self._lock = threading.RLock()
        self._branches: RefListing | None = None  # a new object each time that the forge is read
        self._commits = UnlandedCommits(project.mirror, frozenset())
        self._recorded: dict[str, RequestFacts] = {}
        self._assessed: dict[str, tuple[IndexedRequest, RequestFacts, OtherRequest | None]] = {}
        self._fetch_tried: set[str] = set()
        self._related: dict[str, tuple[str, ...]] = {}

    def related_to(self, run_id: str) -> tuple[str, ...]:
        """Return the runs that shared a commit with this one when it was last checked."""
        return self._related.get(run_id, ())

    def invalidate(self, run_dir: RunDir) -> None:
        """Drop what is cached about a request that is being assessed again."""
        with self._lock:
            self._assessed.pop(run_dir.run_id, None)
            if self._branches is not None:
                self._index.update(run_dir)

    def shared_work(
        self,
        context: RunContext,
        request: MergeFacts,
        items: Iterable[str],
        assess_other: AssessOther,
        *,
        is_umbrella: bool,
    ) -> SharedWork | None:
        """Return the requests that share commits with an open one, if any. Raises DeckError.

        `items` are runs that a weave reports on already.
        """
        self.invalidate(context.run_dir)
        if request.merged or request.closed or request.hold == "ended":
            return None
        forge, branches, run_id = context.forge, context.snapshot.branches, context.run_dir.run_id
        candidate = request.candidate
        with self._lock:
            self._refresh(forge, branches)
            self._related.pop(run_id, None)
            heads = self._heads_by_run(forge, branches)
            own_heads = heads.pop(run_id, frozenset())
            if (head := candidate.head) is None or not (heads or forge.audit.all_entries):
                return None
            commits, all_heads = self._commits, {head, *own_heads}.union(*heads.values())
            commits.load(all_heads, {head, *(self._fetch(forge, branches) if heads else ())})
            own = commits.of(head)
            commits.load(all_heads, own)
            related = sorted(
                other
                for other, other_heads in heads.items()
                if any(not own.isdisjoint(commits.of(each)) for each in other_heads)
            )
            landed = self._landed_requests(forge, branches, candidate.target, head)
            if not (related or landed):
                return None
            self._related[run_id] = tuple(related)
            assessed = [self._other_facts(forge, r, heads[r], assess_other) for r in related]
            entry = self._index.requests.get(run_id)
            asked = (run_id, candidate.branch, candidate.target, _asked_at(forge, entry))
            this = OpenRequest(*asked, head, own_heads | {head}, is_umbrella)
            held = self._held_work_facts(forge, this, assessed, frozenset(items))
            pairs = [(facts, other) for facts, other in assessed if other]
            return SharedWork(
                this,
                {facts.run_id: other for facts, other in assessed},
                tuple(filter(None, starmap(_as_open, pairs))),
                (*landed, *filter(None, (_as_landed(*each, this.target) for each in pairs))),
                commits,
                held,
            )

    def sharing_commits(self, snapshot: RepoSnapshot) -> set[str]:
        """Return the requests that share an unlanded commit with another. Raises DeckError."""
        forge, branches = snapshot.forge, snapshot.branches
        with self._lock:
            self._refresh(forge, branches)
            heads, commits = self._heads_by_run(forge, branches), self._commits
            commits.load(chain(*heads.values()), self._fetch(forge, branches))
            own = {name: {*chain(*map(commits.of, each))} for name, each in heads.items()}
        uses = Counter(chain(*own.values()))
        return {name for name, each in own.items() if any(uses[commit] > 1 for commit in each)}

    def open_requests(
        self, snapshot: RepoSnapshot, at_least: int
    ) -> tuple[list[OpenRequest], Commits]:
        """List the open requests and their commits, without assessing any. Raises DeckError.

        If there are fewer than `at_least`, none is listed and git does not run.
        """
        forge, branches = snapshot.forge, snapshot.branches
        with self._lock:
            self._refresh(forge, branches)
            entries = (each for each in self._index.requests.values() if not each.finished)
            found = list(filter(None, (_unassessed(forge, branches, each) for each in entries)))
            if len(found) < at_least:
                return [], {}
            commits = self._commits
            commits.load((h for each in found for h in each.heads), self._fetch(forge, branches))
            found = [
                each
                for each in found
                if commits.of(each.head) and not self._has_landed(forge, branches, each)
            ]
            return found, dict(commits.by_head)

    def record_hold(self, run: Run, candidate: Candidate, hold: Hold) -> None:
        """Remember that this user stopped a request, for other requests that have its commits."""
        record_hold(self.project.subject, run.run_id, first_asked_at(run), candidate, hold)
        with self._lock:
            self._branches = None

    def _held_work_facts(
        self,
        forge: ForgeSnapshot,
        request: OpenRequest,
        assessed: Sequence[tuple[RequestFacts, OtherRequest | None]],
        items: frozenset[str],
    ) -> HeldWorkFacts:
        commits, head, others = self._commits, request.head, tuple(each for each, _ in assessed)
        merges = (other.merge for _, other in assessed if other and other.merge.merged_as)
        landed = {each.candidate.head for each in merges if each.candidate.head}
        if any(other.holds for other in others):
            landed.update(e.head for e in forge.audit.all_entries if e.approved and e.head)
        needed = request.heads.union(*(each.heads | each.woven for each in others))
        commits.load(needed | landed, own := commits.of(head))
        return HeldWorkFacts(
            RequestFacts(
                request.run_id,
                request.branch,
                request.target,
                request.asked_at,
                request.heads,
                head,
            ),
            head,
            others,
            commits={each: commits.of(each) for each in needed},
            squashed=frozenset().union(*(own & commits.of(each) for each in landed)),
            items=items,
        )

    def _approvals(
        self, forge: ForgeSnapshot, branches: RefListing, target: str, head: str
    ) -> list[AuditEntry]:
        """Return the approvals that may share commits with `head`, with their commits loaded."""
        commits, mirror, own = self._commits, self.project.mirror, self._commits.of(head)
        entries = self._landed.approvals(forge, target, own, commits.landed_parents_of(own))
        heads = {entry.head for entry in entries if entry.head}
        # The forge does not have a squashed head, but the workspace may.
        local = heads.intersection(branches.refs.values()) - self._fetch_tried
        self._fetch_tried |= local
        with contextlib.suppress(DeckError):  # The run's earlier heads are then used alone.
            mirror.fetch(self.project.local, local, strict=True)
        commits.load(heads, own | local)
        return entries

    def _landed_requests(
        self, forge: ForgeSnapshot, branches: RefListing, target: str, head: str
    ) -> list[LandedRequest]:
        """Return the approved requests that have had a commit of `head`."""
        commits, own, found = self._commits, self._commits.of(head), []
        for entry in self._approvals(forge, branches, target, head):
            shares = not own.isdisjoint(commits.of(entry.head or ""))
            if landed := self._landed.request_of(forge, entry, own, shares=shares):
                commits.load(landed.heads & own, own)
                found.append(landed)
        return found

    def _has_landed(self, forge: ForgeSnapshot, branches: RefListing, request: OpenRequest) -> bool:
        """Whether a squash of another branch has landed the request's head."""
        return any(
            request.head in self._commits.of(entry.head or "")
            for entry in self._approvals(forge, branches, request.target, request.head)
        )

    def _refresh(self, forge: ForgeSnapshot, branches: RefListing) -> None:
        """Update the caches. A new reading of the forge causes a full scan of the requests."""
        if branches is self._branches:
            self._index.update_open()
            return
        self._index.scan(forge)
        self._recorded = recorded_holds(self.project.subject)
        self._assessed.clear()
        tips = frozenset(filter(None, map(forge.listing.tip, forge.policy.protected)))
        if tips != self._commits.tips:
            self._commits = UnlandedCommits(self.project.mirror, tips)
        self._branches = branches

    def _heads_by_run(
        self, forge: ForgeSnapshot, branches: RefListing
    ) -> dict[str, frozenset[str]]:
        """Return every head that each request is known to have had, by run id."""
        heads = {run_id: each.heads for run_id, each in self._recorded.items()}
        for run_id, entry in self._index.requests.items():
            # The branch of a finished request may have gone on to other work.
            current = None if entry.finished else _current_head(forge, branches, entry)
            heads[run_id] = entry.heads.union(heads.get(run_id, ()), [current] if current else ())
        return heads

    def _fetch(self, forge: ForgeSnapshot, branches: RefListing) -> set[str]:
        """Fetch the heads that may still exist, once each. Return those of them in the mirror."""
        mirror, wanted = self.project.mirror, dict[str, Remote]()
        for entry in self._index.requests.values():
            current = _current_head(forge, branches, entry)
            for head in filter(
                None, {current} & entry.heads if entry.finished else {current, *entry.heads}
            ):
                local = not forge.backend.pulls or head == branches.tip(entry.request.branch)
                if head not in self._commits.by_head and (local or not forge.problem):
                    wanted[head] = self.project.local if local else forge.remote
        new = wanted.keys() - self._fetch_tried
        self._fetch_tried |= new
        for remote in (self.project.local, forge.remote):
            batch = [head for head in new if wanted[head] is remote]
            try:
                mirror.fetch(remote, batch, strict=True)
            except DeckError:  # One commit that is gone fails the whole batch.
                for head in batch if len(batch) > 1 else ():
                    with contextlib.suppress(DeckError):
                        mirror.fetch(remote, [head], strict=True)
        return set(filter(mirror.has, wanted))

    def _other_facts(
        self,
        forge: ForgeSnapshot,
        run_id: str,
        heads: frozenset[str],
        assess_other: AssessOther,
    ) -> tuple[RequestFacts, OtherRequest | None]:
        """Return another request's facts, and its assessment if it can be read."""
        entry, recorded = self._index.requests.get(run_id), self._recorded.get(run_id)
        if entry is None:
            return self._recorded[run_id], None
        if (cached := self._assessed.get(run_id)) and cached[0] is entry:
            return cached[1:]
        request = entry.request
        holds = recorded.holds if recorded else ()
        facts = RequestFacts(
            run_id, request.branch, request.target, _asked_at(forge, entry), heads, holds=holds
        )
        try:
            other = assess_other(entry.run_dir)
        except DeckError:  # It may be held. Its own row shows the problem.
            unchecked = Hold("unchecked", request.head or "")
            return replace(facts, holds=(*holds, unchecked)), None
        if other:
            facts = _with_holds(facts, other)
        self._assessed[run_id] = entry, facts, other
        return facts, other


def held_work_reader(workspace: Workspace) -> HeldWorkReader:
    """Return the workspace's reader, whose caches last as long as it. Raises DeckError."""
    project, reader = workspace.own_project(), _readers.get(workspace)
    if reader is None or reader.project is not project:
        reader = _readers[workspace] = HeldWorkReader(workspace.source, project)
    return reader


def parents_commits(workspace: Workspace, candidate: Candidate) -> set[str]:
    """Return the commits of the open requests for other branches. It is empty if that fails."""
    with contextlib.suppress(DeckError):
        if snapshot := workspace.snapshot:
            requests, commits = held_work_reader(workspace).open_requests(snapshot, 1)
            others = (commits[each.head] for each in requests if each.branch != candidate.branch)
            return set().union(*(each for each in others if candidate.head not in each))
    return set()


_readers: WeakKeyDictionary[Workspace, HeldWorkReader] = WeakKeyDictionary()


def _with_holds(facts: RequestFacts, other: OtherRequest) -> RequestFacts:
    """Add the holds found in a request's journal, this user's notes and its assessment."""
    journal, procedure_state, merge = other.journal, other.procedure_state, other.merge
    head = merge.candidate.head
    codes = {blocker.code for blocker in merge.blockers}
    # If its branch is gone, use the last head that was requested.
    requested_head = journal.run.request.head if journal.run.request else None
    reviews = [each for each in (*journal.run.feedback, journal.sent_back) if each and each.head]
    holds = [*facts.holds, *(Hold("sent_back", r.head or "", r.gist, False) for r in reviews)]
    if "sent_back" in codes:
        holds = [replace(each, current=True) if each.head == head else each for each in holds]
    if "run_closed" in codes:
        aborted = journal.run.state == "aborted" or (
            procedure_state and procedure_state.ending == "aborted"
        )
        holds.append(Hold("aborted" if aborted else "closed", requested_head or ""))
    elif "pull_closed" in codes:
        holds.append(Hold("closed", head or requested_head or ""))
    elif not merge.merged_as:
        if "run_paused" in codes:
            holds.append(Hold("paused", head or requested_head or ""))
        if blocking := sorted({gap.code for gap in merge.gaps if gap.severity == "blocking"}):
            holds.append(Hold("blocking_gap", head or requested_head or "", listed(blocking)))
    stopped = merge.merged_as or codes & {"run_closed", "pull_closed", "sent_back"}
    return replace(
        facts,
        branch=merge.candidate.branch,
        target=merge.candidate.target,
        heads=facts.heads.union(each.head for each in holds),
        open_head=None if stopped else head,
        holds=tuple(holds),
        woven=frozenset(
            procedure_state.weaving.batch.commits.values()
            if procedure_state and procedure_state.weaving
            else ()
        ),
    )


def _as_open(facts: RequestFacts, other: OtherRequest) -> OpenRequest | None:
    """Return the request if it is open. One that is sent back or paused still is."""
    head, codes = other.merge.candidate.head, {each.code for each in other.merge.blockers}
    if head is None or other.merge.merged_as or codes & {"run_closed", "pull_closed"}:
        return None
    asked = (facts.run_id, facts.branch, facts.target, facts.asked_at)
    return OpenRequest(*asked, head, facts.heads | {head}, bool(facts.woven))


def _as_landed(facts: RequestFacts, other: OtherRequest, target: str) -> LandedRequest | None:
    """Return the request if it landed with no approval of its own, such as in an umbrella."""
    commit, head = other.merge.merged_as, other.merge.candidate.head
    if not (commit and head) or facts.target != target:
        return None
    return LandedRequest(facts.branch, commit, head, facts.heads)


def _unassessed(
    forge: ForgeSnapshot, branches: RefListing, entry: IndexedRequest
) -> OpenRequest | None:
    """Return an unfinished request as its journal and the forge describe it, if it is open."""
    found = (pulls := forge.backend.pulls) and pulls.pull_of(entry.run_dir)
    head, request = _current_head(forge, branches, entry), found[0] if found else entry.request
    if not head or (found and found[0].state != "open"):
        return None
    if request.target not in forge.policy.protected:
        return None
    is_fork = found and found[0].from_fork
    branch = f"{found[0].author}:{request.branch}" if found and is_fork else request.branch
    asked = (entry.run_dir.run_id, branch, request.target, _asked_at(forge, entry))
    return OpenRequest(*asked, head, entry.heads | {head}, entry.is_umbrella)


def _current_head(forge: ForgeSnapshot, branches: RefListing, entry: IndexedRequest) -> str | None:
    found = (pulls := forge.backend.pulls) and pulls.pull_of(entry.run_dir)
    return found[0].head if found else branches.tip(entry.request.branch)


def _asked_at(forge: ForgeSnapshot, entry: IndexedRequest | None) -> float:
    """Return when a merge was first requested.

    A pull request's own time is used, since its private run is only created when deck first sees
    it, which may be much later.
    """
    if entry is None:
        return 0
    if (pulls := forge.backend.pulls) and (found := pulls.pull_of(entry.run_dir)):
        pull, joined = found
        if pull.created_at and not joined:
            return pull.created_at + pull.number / 1e6  # A forge's times are whole seconds.
    return entry.asked_at


def _reachable(parents: Mapping[str, list[str]], head: str) -> frozenset[str]:
    """Return `head` and its ancestors, as far as they are in `parents`."""
    found, pending = set(), [head]
    while pending:
        if (commit := pending.pop()) in parents and commit not in found:
            found.add(commit)
            pending += parents[commit]
    return frozenset(found)
