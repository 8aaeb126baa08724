"""A reviewer acknowledges an alarm, with a signature."""

import contextlib
import time

from deck.assess import acknowledgements
from deck.assess.survey import Survey
from deck.core.board import Alarm
from deck.core.diagnostics import DeckError, error
from deck.git.keys import public_half
from deck.review.push import push
from deck.review.signing import Signer


def acknowledge(survey: Survey, alarm: Alarm, signer: Signer) -> None:
    """Raises DeckError."""
    reading = survey.read()
    forge, mirror = reading.forge, reading.project.mirror
    if alarm not in forge.alarms:
        raise error("alarm_changed", "", "That alarm has changed or been cleared.", "Look again.")
    if forge.audit.trusted.reviewer_with(public_half(signer.key)) is None:
        message = "Only a key that was a reviewer's before this happened can acknowledge it."
        raise error("key_not_listed", signer.key, message, "Start deck with --key and such a key.")
    statement = acknowledgements.statement(alarm, time.time())
    signed = acknowledgements.envelope(
        statement, signer.sign(statement, acknowledgements.NAMESPACE)
    )
    blob = mirror.git("hash-object", "-w", "--stdin", stdin=signed).text
    ref = acknowledgements.REFS + blob
    mirror.git("update-ref", ref, blob)
    forge = survey.read().forge
    # A push into a workspace would run an agent's hooks; and this deck has its own copy anyway.
    if not forge.is_workspace:
        with contextlib.suppress(DeckError):
            push(mirror, forge.remote, blob, ref, "")
