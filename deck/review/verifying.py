"""Runs a request's gates again because the reviewer asked, whatever evidence there is."""

from deck.assess.jobs import job_for
from deck.assess.survey import Judged
from deck.core.diagnostics import error
from deck.core.gates import UNDER_WAY
from deck.verify import launch


def run_again(judged: Judged, run_id: str, *, has_sandbox: bool, unsandboxed: bool) -> None:
    """Raises DeckError."""
    reading, assessment = judged.reading, judged.assessment
    if any(gate.status in UNDER_WAY for gate in assessment.own_checks):
        raise error("gates_running", run_id, "The gates are already running.")
    if not has_sandbox and (reading.forge.policy.require_sandbox or not unsandboxed):
        message = "There is no sandbox here to run an agent's code in."
        raise error("no_sandbox", run_id, message, "`deck doctor` says how to get one.")
    job = job_for(
        reading.project,
        reading.forge,
        judged.run_dir,
        assessment.candidate,
        allow_unsandboxed=unsandboxed,
        again=True,
    )
    if job is None:
        reason = assessment.blockers[0].message if assessment.blockers else None
        raise error("nothing_to_verify", run_id, "There is nothing to run.", reason)
    launch.start(job)
