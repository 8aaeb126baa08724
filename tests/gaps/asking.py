"""Asks for merges in one project, and reads the gaps that a reviewer would see."""

import itertools

from deck.engine.request import request_merge
from deck.engine.workbench import Workbench
from deck.store.workspace import require_workspace


class Asker:
    def __init__(self, world):
        self.world, self.repo = world, world.workspace
        self.bench = Workbench(require_workspace(world.workspace.path))
        self._numbers = itertools.count()

    def commits(self, files, message="Work"):
        self.branch = f"work-{next(self._numbers)}"
        return self.repo.commit(files, message, on=self.branch)

    def asks(self, files=None, **options):
        if files is not None:
            self.commits(files)
        asked = request_merge(self.bench, self.branch, **options)
        asked.wait()
        self.run_id = asked.run_dir.run_id
        return self.reads()

    def reads(self):
        self.bench.survey.read()
        return self.bench.survey.detail(self.run_id)


def alarms(detail):
    """Everything above a hint."""
    return [(gap.severity, gap.code) for gap in detail.gaps if gap.severity != "hint"]


def hints(detail):
    return [gap.code for gap in detail.gaps if gap.severity == "hint"]
