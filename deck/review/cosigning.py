"""A reviewer's signature that is not the last one needed, and so lands nothing."""

from dataclasses import replace

from deck.assess import cosignatures
from deck.assess.survey import Judged
from deck.core.board import Offer, Outcome
from deck.core.diagnostics import DeckError, error
from deck.core.journal import Event
from deck.core.merging import Assessment
from deck.core.team.blocking import cleaned_reason
from deck.core.team.signatures import Signatures
from deck.github.merging import approve
from deck.lock.cosign import NAMESPACE
from deck.lock.overrides import Override
from deck.review.push import push
from deck.review.signing import Signer


def override_in(offer: Offer) -> Override | None:
    """What is signed. A reason that another reviewer has signed stands. Raises DeckError."""
    needed = offer.assessment.signatures.override if offer.assessment.signatures else None
    if not (offer.overriding and needed):
        return None
    if not (reason := needed.reason or cleaned_reason(offer.reason)):
        raise error("bad_value", "", "An override needs a reason.", "Type one.")
    return replace(needed, reason=reason)


def terms(merge: Assessment) -> object:
    """What the dialog says that the signature will do. It must do nothing else."""
    signatures = merge.signatures or Signatures()
    return signatures.turn, signatures.override


def sign(judged: Judged, offer: Offer, signer: Signer) -> bytes:
    """The record to keep. Raises DeckError."""
    subject, override = _subject(judged), override_in(offer)
    made = cosignatures.record(signer.sign(subject.statement(override), NAMESPACE), override)
    if cosignatures.checked(made, subject, judged.reading.forge) is None:
        message = "The co-signature does not hold."
        raise error("signing_failed", "", message, "Check that the key and its .pub file match.")
    return made


def keep(judged: Judged, offer: Offer, record: bytes) -> Outcome:
    """Put it where the other reviewers' decks look. Doing so twice is harmless."""
    forge, mirror = judged.reading.forge, judged.reading.project.mirror
    try:
        subject, view = _subject(judged), judged.assessment.pull
        # First, since a reviewer whose co-signature is kept gets no second try.
        if forge.github and view and view.cosigning_reviews:
            approve(forge.github.client(), view.record, "Co-signed in deck")
        if forge.is_workspace:
            fields = {"subject": subject.id, "by": offer.reviewer, "record": record.decode()}
            judged.run_dir.append(Event(cosignatures.EVENT, fields))
        else:
            blob = mirror.git("hash-object", "-w", "--stdin", stdin=record).text
            result = push(mirror, forge.remote, blob, subject.ref_prefix + blob, "")
            if result.code != 0:
                message = f"The forge did not confirm the co-signature. It said: {result.complaint}"
                raise error("git_failed", forge.address, message)
    except DeckError as cause:
        return Outcome("refused", f"{cause.diagnostic.advice} Nothing was merged.")
    branch = judged.assessment.candidate.branch
    return Outcome("cosigned", f"{branch} has your signature, and lands with the last one.")


def _subject(judged: Judged) -> cosignatures.Subject:
    mirror, forge = judged.reading.project.mirror, judged.reading.forge
    if subject := cosignatures.subject_of(mirror, forge, judged.assessment.candidate):
        return subject
    raise error("candidate_moved", "", "There is no merged tree to sign.", "Look again.")
