"""Running a plan's gates, and weaving it, with LexRunner's arguments."""

from pydantic import Field

from deck.core.shapes import Json
from deck.engine import weave_calls
from deck.mcp.tool import Arguments, Caller, Name, Tool
from deck.mcp.tools.plans import PlanFile


class GateRun(Arguments):
    plan_file: PlanFile = None
    only_item: Name | None = Field(None, description="Run the gates of this item alone.")
    only_gate: Name | None = Field(None, description="Run this gate alone.")
    out_dir: Name | None = Field(None, description="A folder in the workspace, for the results.")


class WeaveApply(Arguments):
    dry_run: bool = Field(True, description="false writes the umbrella, and asks for its merge.")
    plan_file: PlanFile = None


def _run_gates(caller: Caller, given: GateRun) -> Json:
    return weave_calls.gate_run(caller.engine, given.model_dump(by_alias=True), caller.agent)


def _weave(caller: Caller, given: WeaveApply) -> Json:
    return weave_calls.weave_apply(caller.engine, given.model_dump(by_alias=True), caller.agent)


TOOLS = (
    Tool(
        "gate_run",
        "Run a plan's gates",
        "Run the policy's gates and the plan's own on each item, merged with its dependencies "
        "onto the target. While done is false, call it again. It changes no branch.",
        GateRun,
        _run_gates,
        idempotent=True,
    ),
    Tool(
        "weave_apply",
        "Weave a plan into one merge request",
        "Merge the items that pass, run the gates on the result, and set aside whatever breaks "
        "it: setAside says why. While done is false, call it again. dryRun=false needs "
        "ALLOW_MUTATIONS=true, and asks a reviewer to merge the umbrella. It never merges.",
        WeaveApply,
        _weave,
        idempotent=True,
    ),
)
