"""Creating, checking and analysing plans, with LexRunner's arguments."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from deck.core.bounds import first_that_fit, shared, size_of
from deck.core.diagnostics import error
from deck.core.plans.model import MAX_BYTES
from deck.core.shapes import Json
from deck.engine.plans.analysis import analyse_plan, check_plan
from deck.engine.plans.creating import Recipe, create_plan
from deck.engine.plans.pulls import Wanted
from deck.engine.plans.replies import analysis_json, checked_json, created_json
from deck.mcp.tool import OR_JSON_TEXT, Arguments, Caller, Name, Tool
from deck.mcp.tools.pulls import refuse_token
from deck.store.plans import plan_folder, read_plan_file, write_plan

_BUDGET = 55_000
Names = Annotated[list[Name] | None, OR_JSON_TEXT]
PlanFile = Annotated[
    Name | None, Field(description="A path in the workspace. Default: what plan_create wrote.")
]


class PlanCreate(Arguments):
    branches: Names = Field(None, description="Local branches. Default: all with unmerged work.")
    from_requests: bool = Field(False, description="Take the branches of open merge requests.")
    from_github: bool | None = Field(None, description="Take open pull requests.")
    query: Name | None = Field(None, description="GitHub's search syntax.")
    labels: Names = Field(
        None, description="Pull requests with at least one of these labels. * matches any text."
    )
    include_drafts: bool = Field(True, description="Whether draft pull requests are taken.")
    exclude_prs: Annotated[list[int] | None, OR_JSON_TEXT] = Field(
        None, alias="excludePRs", description="Numbers to leave out."
    )
    owner: Name | None = Field(None, description="The repository's owner. Default: origin's.")
    repo: Name | None = Field(None, description="The repository's name. Default: origin's.")
    required_gates: Names = Field(None, description="Default: the policy's gates.")
    max_workers: int = Field(2, ge=1, le=1000, description="How many gates may run at once.")
    target: Name | None = Field(None, description="Default: scope.yml's, else the root branch.")
    out_dir: Name | None = Field(None, description="A folder in the workspace, for plan.json.")
    as_json: bool = Field(True, alias="json", description="No effect: every reply is JSON.")
    # Not offered, and of any type, so that no complaint about its value can quote it.
    github_token: SkipJsonSchema[Any] = Field(None, repr=False, exclude=True)


def _as_json_text(value: object) -> object:
    """Some clients turn text that holds JSON into an object."""
    return json.dumps(value) if isinstance(value, dict) else value


class PlanValidate(Arguments):
    plan_file: PlanFile = None
    plan_content: Annotated[str | None, BeforeValidator(_as_json_text)] = Field(
        None, description="A plan's JSON text, in place of a file."
    )


class PlanAnalyze(Arguments):
    plan_file: PlanFile = None


def _create(caller: Caller, given: PlanCreate) -> Json:
    refuse_token(given.github_token)
    bench = caller.engine.bench
    folder = plan_folder(bench.workspace.root, given.out_dir)
    pulls = Wanted(
        owner=given.owner or None,
        repo=given.repo or None,
        queries=tuple(filter(str.strip, [given.query or ""])),
        labels=tuple(given.labels or ()),
        drafts=given.include_drafts,
        without=tuple(given.exclude_prs or ()),
    )
    recipe = Recipe(
        branches=given.branches or (),
        from_requests=given.from_requests,
        from_github=given.from_github,
        pulls=pulls,
        required_gates=given.required_gates,
        max_workers=given.max_workers,
        target=given.target,
    )
    created = create_plan(bench, recipe)
    write_plan(bench.workspace.root, folder, created.plan)
    return _fitted(created_json(created, bench.workspace.root, folder))


def _validate(caller: Caller, given: PlanValidate) -> Json:
    bench = caller.engine.bench
    if given.plan_content is None:
        return _fitted(
            checked_json(check_plan(bench, *read_plan_file(bench.workspace.root, given.plan_file)))
        )
    if given.plan_file:
        raise error("two_sources", "planContent", "Two plans are given.", "Leave out one of them.")
    if len(data := given.plan_content.encode(errors="replace")) > MAX_BYTES:
        message = f"The plan is larger than {MAX_BYTES >> 20} MiB."
        raise error("too_big", "planContent", message, "Make it smaller.")
    return _fitted({**checked_json(check_plan(bench, data, "planContent")), "planFile": None})


def _analyze(caller: Caller, given: PlanAnalyze) -> Json:
    bench = caller.engine.bench
    data, path = read_plan_file(bench.workspace.root, given.plan_file)
    return _fitted(analysis_json(analyse_plan(bench, data, path)))


def _fitted(reply: Json) -> Json:
    """Names the fields that were cut. A merge order keeps whole levels, from the first."""
    if size_of(reply) <= _BUDGET:
        return {**reply, "truncated": []}
    whole = {n: first_that_fit(reply[n], _BUDGET // 2) for n in ["mergeOrder"] if n in reply}
    rest = {name: value for name, value in reply.items() if name not in whole}
    kept = {**shared(rest, _BUDGET - size_of(whole)), **whole}
    return {**kept, "truncated": [name for name in reply if kept[name] != reply[name]]}


TOOLS = (
    Tool(
        "plan_create",
        "Plan a batch of branches",
        "Write a plan.json for landing several branches together, from local branches, open merge "
        "requests or GitHub pull requests. scope.yml can choose GitHub. Any one of `labels` is "
        "enough, unlike in pr_list. Commits are pinned, and "
        "dependencies come from ancestry and Depends-on: lines. leftOut says what could not be "
        "taken, and why. Create it again after a branch moves. Next, call plan_analyze.",
        PlanCreate,
        _create,
        idempotent=True,
        open_world=True,
    ),
    Tool(
        "plan_validate",
        "Check a plan",
        "Check a plan's format, names and dependencies, and give every fault at once. It looks "
        "at no branch and runs nothing.",
        PlanValidate,
        _validate,
        read_only=True,
    ),
    Tool(
        "plan_analyze",
        "Find a plan's order and conflicts",
        "Give a plan's merge order in levels, its cycles and unknown names, and the files in "
        "which git finds an item in conflict with the target or with another item. It runs no "
        "gate and changes no branch. Read summary.hasIssues: valid speaks only of the plan's form.",
        PlanAnalyze,
        _analyze,
        read_only=True,
    ),
)
