"""What a verifier is asked to do."""

import json
from dataclasses import dataclass
from pathlib import Path

from deck.core.policy import Policy
from deck.core.tasks.check import Check
from deck.store.journal import RunDir
from deck.store.workspace import Workspace


@dataclass(frozen=True)
class Task:
    tree: str
    gates: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    run_dir: RunDir | None
    workspace: Workspace
    forge: str
    mirror: Path  # a bare repository that holds the trees
    policy: Policy
    base: str  # a trusted commit: only its setup may write the kept package cache
    tasks: tuple[Task, ...]  # the candidate, then any trees to compare it with
    allow_unsandboxed: bool
    again: bool = False  # run even the gates that already have a result

    def to_json(self) -> str:
        run = self.run_dir
        checks = {name: gate for name, gate in self.policy.gates.items() if isinstance(gate, Check)}
        fields = {
            "run": run and [str(run.root.absolute()), run.parts, run.replica],
            "workspace": [str(self.workspace.root), str(self.workspace.common_dir)],
            "forge": self.forge,
            "mirror": str(self.mirror.absolute()),
            "policy": self.policy.model_dump(mode="json", by_alias=True, exclude_defaults=True),
            "checks": {name: each.model_dump(by_alias=True) for name, each in checks.items()},
            "base": self.base,
            "tasks": [[task.tree, task.gates] for task in self.tasks],
            "allowUnsandboxed": self.allow_unsandboxed,
            "again": self.again,
        }
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> "Job":
        fields = json.loads(text)
        run, policy = fields["run"], Policy.model_validate(fields["policy"])
        checks = {name: Check.model_validate(each) for name, each in fields["checks"].items()}
        return cls(
            run_dir=run and RunDir(Path(run[0]), tuple(run[1]), run[2]),
            workspace=Workspace(*map(Path, fields["workspace"])),
            forge=fields["forge"],
            mirror=Path(fields["mirror"]),
            policy=policy.model_copy(update={"gates": policy.gates | checks}),
            base=fields["base"],
            tasks=tuple(Task(tree, tuple(gates)) for tree, gates in fields["tasks"]),
            allow_unsandboxed=fields["allowUnsandboxed"],
            again=fields["again"],
        )
