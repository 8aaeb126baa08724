"""Works out what an agent needs to know about the repository for one step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deck.core.gates import GateResult
from deck.engine.workbench import Workbench


@dataclass(frozen=True)
class Scene:
    bench: Workbench
    run_id: str
    params: Mapping[str, Any]
    gates: Sequence[GateResult]


def gather(names: Iterable[str], scene: Scene) -> dict[str, Any]:
    failing = {gate.name: list(gate.failed_tests) for gate in scene.gates if gate.failed}
    return {"failingTests": failing} if "failing_tests" in names else {}
