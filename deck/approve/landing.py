"""The merge button: check, sign, check again, send once, and read the result back.

What the reviewer read is what lands. If anything has moved since, nothing does.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from deck.approve.lander import NOTHING_MERGED, Lander, lander_for
from deck.approve.signing import Signer, cancelled
from deck.approve.squash import read_squash
from deck.forge.commit_verifier import run_trailer
from deck.forge.lfs import upload_objects
from deck.forge.project import RepoSnapshot
from deck.forge.protocol import ForgeSnapshot
from deck.git.remote import HEADS
from deck.git.ssh_keys import public_half
from deck.lock import cosign
from deck.lock.approval import Approval, gate_trailer
from deck.lock.overrides import Override
from deck.merge import cosignatures
from deck.merge.facts import RunContext
from deck.merge.signatures import blockers_for_signer, cleaned_reason, would_cosign
from deck.model.commit_message import commit_title, landing_message
from deck.model.diagnostics import DeckError, error
from deck.model.forge import Method
from deck.model.merge import (
    Assessment,
    Candidate,
    LandingOutcome,
    MergeProposal,
    PullStatus,
    Signatures,
)
from deck.model.next_steps import with_next_step
from deck.model.runs import RunKey
from deck.model.text import one_line
from deck.storage.paths import state_dir

_NO_TREE = ("candidate_moved", "", "There is no merged tree to sign.", "Look again.")


class RequestReader(Protocol):
    """Reads the forge and assesses a request. Both methods use no cache, and raise DeckError."""

    def read_forge(self) -> RepoSnapshot: ...

    def assess(self, run_id: str) -> tuple[RunContext, Assessment]: ...


class _CheckedRequest(NamedTuple):
    """A request that has just been assessed, and that nothing blocks."""

    context: RunContext
    merge: Assessment
    lander: Lander


def propose(
    reader: RequestReader, run: RunKey, shown: Candidate, key: Path, overriding: bool = False
) -> MergeProposal:
    """Freeze the candidate that is on screen. Raises DeckError if it may not land."""
    context, merge = reader.assess(run.run_id)
    if not merge.merged_as and (moved := next(_candidate_changes(shown, merge.candidate), None)):
        raise error("candidate_moved", run.run_id, moved, "Look again.")
    _check_unblocked(reader, context, merge, overriding)
    title = context.journal.run.task or merge.candidate.branch
    if pull := merge.pull:
        title = f"#{pull.record.number} {title if pull.joined else pull.record.title}"
    reviewer = reviewer_of(context.forge, key)
    title, squash = commit_title(title) or commit_title(merge.candidate.branch), None
    if "squash" in merge.methods:
        squash = read_squash(context.project.mirror, context.forge, merge.candidate)
    return MergeProposal(run, title, merge, merge.methods, reviewer, overriding, squash=squash)


def land(
    reader: RequestReader, proposal: MergeProposal, method: Method, signer: Signer
) -> LandingOutcome:
    """Sign the proposal and land it, or store a co-signature if more signatures are needed."""
    try:
        checked = _check_unchanged(reader, proposal)
        if would_cosign(proposal.assessment):
            return _cosign(reader, checked, proposal, signer)
        if method not in checked.merge.methods:
            who = "The forge or the policy" if checked.merge.pull else "The policy"
            raise error("method_not_allowed", "", f"{who} does not allow the method {method}.")
        _upload_lfs(checked, method, signer)
        signed = _sign(checked, proposal, method, signer)
        checked = _check_again(reader, proposal, signer)
        approval = _store_approval(checked, signed)
    except DeckError as refusal:
        return LandingOutcome("refused", f"{refusal.diagnostic.advice} {NOTHING_MERGED}")
    progress = signer.prompts.step
    return checked.lander.land(checked.merge, proposal.run.run_id, approval, method, progress)


def reviewer_of(forge: ForgeSnapshot, key: Path) -> str:
    """Return the reviewer whose key this is. Raises DeckError if the policy does not list it."""
    if reviewer := forge.policy.rules.reviewer_with(public_half(key)):
        return reviewer
    message = f"The policy on {forge.root} does not list the key {key} under `reviewers`."
    raise error("key_not_listed", key, message, "Start deck with --key and a listed key.")


def _check_unblocked(
    reader: RequestReader, context: RunContext, merge: Assessment, overriding: bool
) -> _CheckedRequest:
    if blockers := blockers_for_signer(merge, overriding=overriding):
        raise error(
            blockers[0].code,
            "",
            " ".join(with_next_step(each, "reviewer") for each in blockers[:3]),
        )
    lander = lander_for(context.snapshot, reader.read_forge)
    lander.check_ready(merge, cosigning=would_cosign(merge))
    return _CheckedRequest(context, merge, lander)


def _check_unchanged(reader: RequestReader, proposal: MergeProposal) -> _CheckedRequest:
    """Assess the request again. Raise DeckError if it differs from the proposal or is blocked."""
    try:
        context, now = reader.assess(proposal.run.run_id)
    except DeckError as cause:
        if cause.diagnostic.code != "unknown_run":
            raise
        raise error("unknown_run", "", "The run was deleted while you were reading.") from None
    if now.merged_as:
        message = f"It has already been merged by {now.merged_by}, as {now.merged_as[:7]}."
        raise error("already_merged", "", message if now.merged_by else now.blockers[0].message)
    if moved := next(_changes(proposal.assessment, now), None):
        raise error("candidate_moved", "", moved)
    return _check_unblocked(reader, context, now, proposal.overriding)


def _check_again(reader: RequestReader, proposal: MergeProposal, signer: Signer) -> _CheckedRequest:
    """Repeat every check after signing, since an upload or a passphrase can take minutes."""
    checked = _check_unchanged(reader, proposal)
    if signer.prompts.cancel.is_set():
        raise cancelled()
    return checked


def _candidate_changes(was: Candidate, now: Candidate) -> Iterator[str]:
    if (was.branch, was.target) != (now.branch, now.target):
        yield f"The request changed to {now.branch} into {now.target} while you were reading."
    for name, old, new in ((now.branch, was.head, now.head), (now.target, was.base, now.base)):
        if old != new:
            to = new[:7] if new else "nothing"
            yield f"{name} moved while you were reading, from {(old or 'nothing')[:7]} to {to}."
    if was != now:
        yield "The merged tree changed while you were reading."


def _changes(was: Assessment, now: Assessment) -> Iterator[str]:
    """Yield a sentence for each thing that differs from what the dialog showed."""
    yield from _candidate_changes(was.candidate, now.candidate)
    if was.forge != now.forge:
        yield "The forge changed while you were reading."
    if was.policy_commit != now.policy_commit:
        yield "The root branch, which has the policy, moved while you were reading."
    if was.evidence_digest != now.evidence_digest:
        yield "The evidence changed while you were reading."
    # A hint may arrive late, and needs nothing from the reviewer.
    if any(gap.severity != "hint" for gap in set(was.gaps) ^ set(now.gaps)):
        yield "The gaps changed while you were reading."
    if (
        was.pull
        and now.pull
        and not now.blockers
        and _merge_terms(was.pull) != _merge_terms(now.pull)
    ):
        yield "The pull request, or the ways to merge it, changed while you were reading."
    before, after = (each.signatures or Signatures() for each in (was, now))
    if (before.turn, before.override) != (after.turn, after.override):
        yield "The signatures changed while you were reading. Open the dialog again."


def _merge_terms(pull: PullStatus) -> object:
    return pull.record.number, pull.methods, pull.queue


def _override(proposal: MergeProposal) -> Override | None:
    """Return the override to sign. If another reviewer has signed a reason, it is reused."""
    signatures = proposal.assessment.signatures
    if not (proposal.overriding and signatures and (needed := signatures.override)):
        return None
    if not (reason := needed.reason or cleaned_reason(proposal.reason)):
        raise error("bad_value", "", "An override needs a reason.", "Type one.")
    return replace(needed, reason=reason)


def _upload_lfs(checked: _CheckedRequest, method: Method, signer: Signer) -> None:
    """Upload before signing, so that a failure costs no signature. An object grants nothing."""
    project, forge = checked.context.project, checked.context.forge
    candidate, step = checked.merge.candidate, signer.prompts.step
    head = None if method == "squash" else candidate.head
    if candidate.base:
        upload_objects(project, forge, candidate.base, tree=candidate.tree, head=head, step=step)


def _sign(
    checked: _CheckedRequest, proposal: MergeProposal, method: Method, signer: Signer
) -> bytes:
    """Return the signed commit. Gates can read the mirror, so it is not stored there yet."""
    shown, forge, signatures = proposal.assessment, checked.context.forge, checked.merge.signatures
    candidate = shown.candidate
    if candidate.base is None or candidate.head is None or candidate.tree is None:
        raise error(*_NO_TREE)
    trailers = Approval(
        forge=one_line(forge.address),
        lock=forge.lock_id,
        target=HEADS + candidate.target,
        head=candidate.head,
        policy=forge.policy_commit,
        run=run_trailer(proposal.run.run_id),
        evidence=f"sha256:{shown.evidence_digest}",
        gates=tuple(
            gate_trailer(
                gate.name,
                gate.status,
                from_forge=bool(gate.source) and gate.name not in forge.policy.checks,
            )
            for gate in shown.all_gates
        ),
        gaps=tuple(gap.id for gap in shown.gaps if gap.acknowledged),
        cosignatures=tuple(each.line for each in (signatures.others if signatures else ())),
        override=_override(proposal),
    ).trailers() + checked.lander.trailers(shown, method)
    title = commit_title(proposal.title) or commit_title(candidate.branch)
    verb = {"merge": "Merged", "squash": "Squashed", "rebase": "Rebased"}[method]
    summary = f"{verb} {one_line(candidate.branch)} into {candidate.target}."
    squash = proposal.squash if method == "squash" else None
    message = f"{landing_message(title, summary, squash)}\n\n{trailers}"
    parents = checked.lander.parents(candidate.base, candidate.head, method)
    mirror, reviewer = checked.context.project.mirror, reviewer_of(forge, signer.key)
    with tempfile.TemporaryDirectory(dir=state_dir("signing")) as objects:
        Path(objects, "info").mkdir()
        Path(objects, "info/alternates").write_bytes(bytes(mirror.path / "objects"))
        git = mirror.git.with_env(GIT_OBJECT_DIRECTORY=objects)
        author = squash.author if squash else None
        commit = signer.commit(git, candidate.tree, parents, message, reviewer, author)
        return git("cat-file", "commit", commit).out


def _store_approval(checked: _CheckedRequest, signed: bytes) -> str:
    """Store the signed commit in the mirror, and check that the audit will accept it."""
    git = checked.context.project.mirror.git
    approval = git("hash-object", "-w", "-t", "commit", "--stdin", stdin=signed).text
    # A forge with no hook would accept a commit that then raises an alarm.
    entry = checked.lander.verify(approval, checked.merge.candidate.target)
    if not entry.approved:
        raise _bad_signature(f"The signed commit is not a valid approval: {entry.reason}.")
    return approval


def _cosign(
    reader: RequestReader, checked: _CheckedRequest, proposal: MergeProposal, signer: Signer
) -> LandingOutcome:
    """Sign and store a co-signature, which lands nothing. Raises DeckError."""
    context, candidate = checked.context, checked.merge.candidate
    subject = cosignatures.subject_of(context.project.mirror, context.forge, candidate)
    if subject is None:
        raise error(*_NO_TREE)
    override = _override(proposal)
    signature = signer.sign(subject.statement(override), cosign.NAMESPACE)
    record = cosignatures.encode_record(signature, override)
    if cosignatures.verify_record(record, subject, context.forge) is None:
        raise _bad_signature("The co-signature is not valid.")
    checked = _check_again(reader, proposal, signer)
    signer.prompts.step("Storing the co-signature for the other reviewers.")
    lander, run_dir = checked.lander, checked.context.run_dir
    lander.store_cosignature(checked.merge, run_dir, subject.id, proposal.reviewer, record)
    message = f"{candidate.branch} has your signature, and lands with the last one."
    return LandingOutcome("cosigned", message)


def _bad_signature(message: str) -> DeckError:
    return error("signing_failed", "", message, "Check that the key and its .pub file match.")
