"""Looking up procedures, earlier runs and artifacts."""

from pydantic import Field

from deck.core.shapes import Json
from deck.engine.library import ArtifactType
from deck.mcp.tool import Arguments, Caller, Name, RunId, Tool


class ListProcedures(Arguments):
    mode: Name | None = Field(None, description="Only those that this persona may run.")


class ListRuns(Arguments):
    text: Name = Field("", description="Words that occur in its task, decisions or feedback.")
    file: Name = Field("", description="A file, folder or pattern that the run touched.")
    procedure: Name = Field("", description="A procedure's id.")
    state: Name | None = Field(None, description="A state, such as completed.")
    limit: int = Field(10, ge=1, description="How many at most. A long page is cut short.")
    offset: int = Field(0, ge=0, le=10**9, description="The nextOffset of the page before.")


class ListArtifacts(Arguments):
    run_id: RunId
    type: ArtifactType | None = Field(None, description="Only this kind.")
    path: Name | None = Field(None, description="Part of a path, or a pattern.")
    latest_only: bool = Field(False, description="Only the newest of each type.")
    inline: bool = Field(False, description="Include the text: a log's end, or a file's start.")


def _runs(caller: Caller, given: ListRuns) -> Json:
    return caller.engine.list_runs(**given.model_dump())


def _artifacts(caller: Caller, given: ListArtifacts) -> Json:
    return caller.engine.list_artifacts(
        given.run_id, given.type, given.path, latest_only=given.latest_only, inline=given.inline
    )


TOOLS = (
    Tool(
        "list_procedures",
        "List procedures and personas",
        "The procedures that this project offers, each with its purpose, the modes that may run "
        "it and its params. Call it before you plan a review, audit, release or other routine "
        "job yourself. One that is unavailable comes with the fix.",
        ListProcedures,
        lambda caller, given: caller.engine.list_procedures(given.mode),
        read_only=True,
    ),
    Tool(
        "list_runs",
        "Find earlier runs",
        "Runs in this repository, newest first, with their files and what reviewers said. Use it "
        "to learn from earlier work on the same files or subject, or to find a runId again. "
        "Filters combine.",
        ListRuns,
        _runs,
        read_only=True,
    ),
    Tool(
        "list_artifacts",
        "List a run's artifacts",
        "What a run has left: its plan, decisions, reports, gate results and logs. To see why a "
        'gate failed, pass type "log", the gate\'s name as path, and inline.',
        ListArtifacts,
        _artifacts,
        read_only=True,
    ),
)
