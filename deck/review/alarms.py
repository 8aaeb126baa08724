"""A reviewer acknowledges an alarm, with a signature."""

import time

from deck.assess import acknowledgements
from deck.assess.project import ForgeState
from deck.assess.survey import Survey
from deck.core.board import Alarm
from deck.core.diagnostics import DeckError, error
from deck.git.keys import public_half
from deck.git.mirror import Mirror
from deck.review.push import push
from deck.review.signing import Signer, cancelled


def acknowledge(survey: Survey, alarm: Alarm, signer: Signer) -> str:
    """Returns what to tell the reviewer. Raises DeckError."""
    reading = survey.read()
    forge, mirror = reading.forge, reading.project.mirror
    if alarm not in forge.alarms:
        raise error("alarm_changed", "", "That alarm has changed or been cleared.", "Look again.")
    if forge.audit.trusted.reviewer_with(public_half(signer.key)) is None:
        message = "Only a key that was a reviewer's before this happened can acknowledge it."
        raise error("key_not_listed", signer.key, message, "Start deck with --key and such a key.")
    statement = acknowledgements.statement(mirror, alarm, time.time())
    signed = acknowledgements.envelope(
        statement, signer.sign(statement, acknowledgements.NAMESPACE)
    )
    if signer.prompts.cancel.is_set():
        raise cancelled()
    blob = mirror.git("hash-object", "-w", "--stdin", stdin=signed).text
    mirror.git("update-ref", acknowledgements.REFS + blob, blob)
    forge = survey.read().forge
    # A push into a workspace would run an agent's hooks; and this deck has its own copy anyway.
    if not forge.is_workspace and (why := _share(mirror, forge)):
        return f"Acknowledged on this deck only, since the forge did not take the record. {why}"
    return "The alarm is acknowledged."


def _share(mirror: Mirror, forge: ForgeState) -> str | None:
    """Push each acknowledgement that the forge lacks. Returns why that failed, if it did."""
    if forge.problem:
        return forge.problem.advice
    for blob in set(acknowledgements.kept(mirror)) - set(acknowledgements.listed(forge.listing)):
        try:
            result = push(mirror, forge.remote, blob, acknowledgements.REFS + blob, "")
        except DeckError as cause:
            return cause.diagnostic.advice
        if result.code != 0:
            return f"It said: {result.complaint}"
    return None
