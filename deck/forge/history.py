"""Finds the approval of any commit, and lists a branch's history, without asking the forge."""

import contextlib
import re
from functools import partial
from typing import Literal, NamedTuple

from deck.forge import audit as acknowledgements
from deck.forge.audit import Audit, Auditor
from deck.forge.commit_verifier import AuditEntry
from deck.forge.pins import Pin, branch_anchor, first_pin, load_pin, rules_at
from deck.forge.project import Project, RepoSnapshot
from deck.forge.protocol import Forge
from deck.forge.remote_choice import tracking_prefix
from deck.forge.reverts import reverted_landings
from deck.git.command import Git
from deck.git.remote import HEADS, RefListing, Remote
from deck.model.diagnostics import DeckError, error
from deck.model.forge import BranchHistory, LandedCommit, describe_override
from deck.model.gates import gate_label

_MAX_COMMITS = 200  # for each branch


def audit_facts(entry: AuditEntry) -> tuple[tuple[str, str], ...]:
    """Return an audit entry as pairs of label and text, for display."""
    if not entry.approved:
        seen = f"; acknowledged by {entry.acknowledged_by}" if entry.acknowledged_by else ""
        return (("verdict", f"NOT APPROVED: {entry.reason}{seen}"),)
    cosigners = f", with {', '.join(entry.cosigners)}" if entry.cosigners else ""
    facts = {
        "approved": f"by {entry.reviewer}{cosigners}",
        "override": entry.override and describe_override(entry.override),
        "gates": ", ".join(f"{gate_label(name)} {status}" for name, status in entry.gates)
        or "none",
        "gaps": ", ".join(f"{each.partition(':')[0]} acknowledged" for each in entry.gaps),
        "evidence": entry.evidence,
    }
    return tuple((name, text) for name, text in facts.items() if text)


def branch_histories(source: str, snapshot: RepoSnapshot) -> list[BranchHistory]:
    """Return each protected branch's recent commits, as last read. Raises DeckError."""
    audit, found = snapshot.forge.audit, []
    for branch in snapshot.forge.policy.protected:
        entries = [e for e in audit.all_entries if e.branch == branch][::-1]
        shown = entries[:_MAX_COMMITS]
        titles = _titles(snapshot, [each.commit for each in shown])
        reverted = reverted_landings(snapshot.project.mirror, snapshot.forge, branch).get
        commits = tuple(
            LandedCommit(
                e.commit, *titles[e.commit], e.approved, audit_facts(e), reverted(e.commit)
            )
            for e in shown
        )
        found.append(BranchHistory(source, branch, commits, len(entries) - len(shown)))
    return found


def _titles(snapshot: RepoSnapshot, commits: list[str]) -> dict[str, tuple[str, float | None]]:
    """Return each commit's subject and time."""
    if not commits:
        return {}
    listed = snapshot.project.mirror.git("log", "--no-walk", "-z", "--format=%H %ct %s", *commits)
    rows = (row.split(" ", 2) for row in listed.text.split("\0") if row)
    # An unapproved commit's date can be anything.
    return {c: (title, int(at) if at.isdigit() and len(at) < 12 else None) for c, at, title in rows}


class Provenance(NamedTuple):
    """How a commit reached a protected branch, if it did."""

    commit: str
    entry: AuditEntry | None  # the commit itself, or the merge that landed it
    reason: str | None  # why it is not approved
    known_from: Literal["mirror", "workspace"]  # the latter if this deck has never seen the forge


def trace(project: Project, name: str) -> Provenance:
    """Find the approval that landed the commit `name`. The pin is not saved. Raises DeckError."""
    commit, pinned = _resolve(project, name), load_pin(project.subject)
    forge = project.forge_at(pinned.forge if pinned else project.origin())
    # A hosted forge keeps approvals outside its branches, so the workspace's copies lack them.
    own = RefListing({}) if forge.pulls else _tracking_refs(project, forge.remote)
    pin = pinned or first_pin(project.mirror, project.local, own, [])
    if pin is None:
        message = "This deck has not seen a policy on the forge yet."
        advice = "Run `deck audit` once while the forge is reachable."
        raise error("policy_missing", project.dirs.root, message, advice)
    listing = _newest_refs(project, pin, own)
    entry = _landing_entry(project, commit, _audit(project, forge, pin, listing))
    reason = entry.reason if entry else "it is on no protected branch, as far as is known here"
    if any(project.mirror.is_ancestor(commit, each) for each in pin.anchors.values()) and not entry:
        reason = "it is from before approvals were required"
    return Provenance(commit, entry, reason, "mirror" if pinned else "workspace")


def _resolve(project: Project, name: str) -> str:
    """Resolve a revision to a commit, and fetch it into the mirror. Raises DeckError."""
    args = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    mirror = project.mirror
    # A hash comes first, since an agent can name a tag after one.
    if re.fullmatch(r"[0-9a-fA-F]{4,64}", name) and mirror.path.is_dir():
        found = mirror.git.attempt(*args)
        if found.code == 0:
            return found.text
    found = Git(None, cwd=project.dirs.root).attempt(*args, timeout=30)
    if found.code != 0 or not found.text.isalnum():
        message = f'"{name[:100]}" names no single commit here.'
        advice = "Give more of its hash, or run `deck audit` to fetch what is new."
        raise error("unknown_commit", project.dirs.root, message, advice)
    mirror.fetch(project.local, [found.text], strict=True)
    return found.text


def _tracking_refs(project: Project, forge: Remote) -> RefListing:
    """Return the workspace's copies of the forge's branches."""
    prefix = HEADS if forge == project.local else tracking_prefix(project.dirs)
    refs = project.local.list_refs(timeout=10, also=(f"{prefix}*",)).refs
    return RefListing(
        {HEADS + r[len(prefix) :]: c for r, c in refs.items() if r.startswith(prefix)}
    )


def _newest_refs(project: Project, pin: Pin, own: RefListing) -> RefListing:
    """Return the pin's refs, fast-forwarded to the workspace's where those are ahead.

    An agent writes the workspace's refs, so they may add to what deck saw but never replace it.
    """
    mirror, refs = project.mirror, dict(pin.refs)
    rules = rules_at(mirror, pin.trusted)
    for branch in dict.fromkeys((pin.root, *pin.anchors, *(rules.protected if rules else ()))):
        seen, tip = refs.get(HEADS + branch), own.tip(branch)
        if tip and tip != seen:
            with contextlib.suppress(DeckError):  # The tip that deck itself saw is used instead.
                mirror.fetch(project.local, [tip], strict=True)
                if mirror.leads_to(seen, tip) if seen else not pin.refs:
                    refs[HEADS + branch] = tip
    return RefListing(refs)


def _audit(project: Project, forge: Forge, pin: Pin, listing: RefListing) -> Audit:
    mirror = project.mirror
    blobs = [
        *acknowledgements.own_blobs(mirror),
        *filter(mirror.has, acknowledgements.forge_blobs(listing)),
    ]
    auditor = Auditor("", mirror, pin, acknowledgements.read_acknowledgements(mirror, blobs))
    root_tip = listing.tip(pin.root) or pin.trusted
    return auditor.audit(
        listing,
        lambda branch: branch_anchor(mirror, project.local, listing, branch, root_tip),
        partial(forge.commit_verifier, listing, fresh=False),
    )


def _landing_entry(project: Project, commit: str, audit: Audit) -> AuditEntry | None:
    """Return the audit entry of the commit itself, or of the merge that landed it."""
    entries = audit.all_entries
    if own := next((each for each in entries if each.commit == commit), None):
        return own
    # A squash leaves its head out of history, so the link needs the workspace's objects.
    ends = {end for each in entries for end in (each.commit, each.head) if end}
    args = ("rev-list", "--ancestry-path", "--ignore-missing", "--stdin")
    span = "".join(f"{each}\n" for each in (*ends, f"^{commit}")).encode()
    mirror = project.mirror
    in_workspace = Git(project.dirs.common_dir).attempt(*args, stdin=span).text.split()
    with contextlib.suppress(DeckError):  # A squashed commit then shows as not approved.
        mirror.fetch(
            project.local, {e.head for e in entries if e.head} & set(in_workspace), strict=True
        )
    descendants = {commit, *mirror.git(*args, stdin=span).text.split()}
    ruled_out: set[str] = set()
    for entry in entries:
        if entry.branch not in ruled_out and (
            entry.commit in descendants or entry.head in descendants
        ):
            if not mirror.is_ancestor(commit, f"{entry.commit}^"):
                return entry
            ruled_out.add(entry.branch)  # The commit was on this branch before the entry.
    return None
