"""Starting a run, reading it and moving it on."""

from typing import Annotated, Any

from pydantic import Field

from deck.core.shapes import Json
from deck.engine.deciding import Choice
from deck.mcp.tool import OR_JSON_TEXT, Arguments, Caller, Name, RunId, Tool


class StartRun(Arguments):
    mode: Name = Field(description="The persona to work as: one of the procedure's modes.")
    procedure: Name = Field(description="A procedure's id, from list_procedures.")
    repo: Name = Field(description='A label for this repository. "." uses its folder\'s name.')
    task: str | None = Field(None, description="What the run is for, in a line, for the reviewer.")
    params: Annotated[dict[str, Any] | None, OR_JSON_TEXT] = Field(
        None, description="The procedure's parameters, by name. The run asks for missing ones."
    )


class GetStatus(Arguments):
    run_id: RunId


class SubmitDecision(Arguments):
    run_id: RunId
    action: Name = Field(description="The action of one of the status's nextOptions.")
    response: Any = Field(
        None, description="What that option's responseSchema asks for, usually an object."
    )
    rationale: str | None = Field(None, description="Why you chose it. The reviewer reads this.")
    confidence: float | None = Field(None, ge=0, le=1, description="How sure you are, 0 to 1.")
    tokens: int | None = Field(
        None, ge=0, le=10**12, description="Tokens spent since your last decision, if you know."
    )
    step: int | None = Field(
        None,
        ge=0,
        le=10**12,
        description="The status's step. With it, a late or repeated call is refused.",
    )


def _start(caller: Caller, given: StartRun) -> Json:
    return caller.engine.start_run(
        given.mode, given.procedure, given.repo, given.task, given.params, agent=caller.agent
    )


def _decide(caller: Caller, given: SubmitDecision) -> Json:
    choice = Choice(
        given.action, given.response, given.rationale, given.confidence, given.tokens, given.step
    )
    return caller.engine.submit_decision(given.run_id, choice)


TOOLS = (
    Tool(
        "start_run",
        "Start a run",
        "Start a procedure, such as a review, a release or a bounded piece of implementation. "
        "Call list_procedures first for the ids, modes and params. Gives the new run's status: "
        "keep its runId, read summary and context, then choose from nextOptions with "
        "submit_decision. To get a finished branch merged, call request_merge instead.",
        StartRun,
        _start,
    ),
    Tool(
        "get_status",
        "Read a run's status",
        "Where a run stands: summary, waitingOn (agent, gates, human, or null once it has ended), "
        "nextOptions, context, gates, blockers and the reviewer's feedback. nextOptions is the "
        "only source of allowed actions. It never waits: while gates run, call it again after "
        "pollAfterSeconds. It also takes up a run from an earlier conversation.",
        GetStatus,
        lambda caller, given: caller.engine.get_status(given.run_id),
        read_only=True,
        at_once=lambda caller, given: caller.engine.known_status(given.run_id),
    ),
    Tool(
        "submit_decision",
        "Take one of a run's options",
        "Take one of the run's nextOptions, with a response that fits its responseSchema. Gives "
        "the new status. Any other action or response is refused and recorded, and the run stays "
        "where it was. It cannot answer a reviewer's step, and skipping a gate only asks a "
        "reviewer for leave. Commit your work first: deck checks commits, not the working tree.",
        SubmitDecision,
        _decide,
    ),
)
