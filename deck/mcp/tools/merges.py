"""Asking for a merge. No tool can make one."""

from typing import Annotated

from pydantic import Field

from deck.core.shapes import Json
from deck.engine.claiming import Said
from deck.mcp.tool import OR_JSON_TEXT, Arguments, Caller, Name, Tool


class Claim(Arguments):
    status: str = Field(description="pass or fail.")
    command: str | None = Field(None, description="Exactly what you ran.")
    tests: int | None = Field(None, ge=0, description="How many tests ran.")
    tested: Name | None = Field(None, description="The commit that you ran it on.")


class RequestMerge(Arguments):
    branch: Name = Field(description="The local branch that holds your commits.")
    into: Name | None = Field(None, description="A protected branch. Default: the root branch.")
    title: str | None = Field(None, description="One line. Default: the last commit's subject.")
    claims: Annotated[dict[str, str | Claim] | None, OR_JSON_TEXT] = Field(
        None, description='Gates that you ran yourself: {"test": "pass"}, or with the particulars.'
    )
    changed: Annotated[list[str] | None, OR_JSON_TEXT] = Field(
        None, description="Every file that the branch changes, as you believe."
    )
    grounding: Name | None = Field(
        None, description="The id of the grounded-debug run behind it. Default: the branch's own."
    )
    draft: bool = Field(False, description="On GitHub, make its pull request a draft.")


def _request(caller: Caller, given: RequestMerge) -> Json:
    claims = {
        gate: said if isinstance(said, str) else Said(**said.model_dump())
        for gate, said in (given.claims or {}).items()
    }
    return caller.engine.request_merge(
        given.branch,
        given.into,
        given.title,
        claims,
        given.changed,
        grounding=given.grounding,
        agent=caller.agent,
        draft=given.draft,
    )


TOOLS = (
    Tool(
        "request_merge",
        "Ask a reviewer to merge a branch",
        "The only way into a protected branch such as main. Commit on a branch of your own, then "
        "call this. deck runs the gates on the merged tree, and a reviewer reads the diff and "
        "signs. Gives the run's status at once; follow it with get_status. After a failed gate "
        "or feedback, commit the fix and call this again: the same run goes on. Claim only what "
        "you ran, since deck shows the reviewer each claim beside its own result.",
        RequestMerge,
        _request,
        idempotent=True,
    ),
)
