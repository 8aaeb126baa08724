"""A workspace with a long past: copies of runs that the real engine, verifier and button made.

Each copy has its own id, times, commit, tree and signatures, so that checking one spares deck
nothing on the next. Each merged request has its own signed approval on the forge.
"""

import json
import random
import re
import time
from dataclasses import dataclass, replace

from ulid import ULID

from benchmarks.objects import Objects, Signer
from deck.assess.project import Project
from deck.core.digests import canonical
from deck.core.times import to_iso
from deck.lock.approval import parse_approval
from deck.paths import state_dir
from deck.store.workspace import require_workspace
from deck.verify.keys import NAMESPACE
from tests.builtin.project import answer_to
from tests.engine.agent import Agent, Reviewer
from tests.review.people import Team

ACTIVE = 100
MIX = ("merged", "merged", "reviewed", "reviewed", "reviewed", *["triaged"] * 5)
_SPACING = 600  # seconds between finished runs
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_WORDS = "fix add drop the a for invoice totals cache export login retry parser rounding"


def _words(seed):
    """Rows that are nearly alike would make scrolling look cheaper than it is."""
    return " ".join(random.Random(str(seed)).sample(_WORDS.split(), 5))


@dataclass(frozen=True)
class Original:
    run_id: str
    files: dict[str, str]
    head: str
    tree: str


class Crowd:
    def __init__(self, folder):
        self.world = world = Team.create(folder)
        self.runs = world.run_dir("")
        self._agent = Agent(world)
        self._start = world.forge.tip()
        self._originals = {
            "triaged": self._follow("issue-triage", "eager-pm"),
            "reviewed": self._follow("pr-review", "senior-dev", branch=self._branch("review")),
            "merged": self._merge(),
        }
        self._approval = parse_approval(world.forge.git("log", "-1", "--format=%B", "main"))
        self._objects = Objects(world.workspace)
        self._reviewer = Signer(world.key.path)
        self._verifier = Signer(state_dir("verifier") / "key")
        self._tip, self._made = world.forge.tip(), len(self._originals)

    def add_finished(self, total, mix=MIX):
        """Until there are `total` of them. Later calls add older ones."""
        numbers = range(self._made, total)
        for number in reversed(numbers):
            self._copy(mix[number % len(mix)], number)
        self._made = total
        workspace = self.world.workspace
        workspace.git("push", "-q", "origin", f"{self._tip}:refs/heads/main")
        workspace.git("switch", "-qC", "main", self._tip)
        alarms = Project(require_workspace(workspace.path)).read_forge().alarms
        assert not alarms, alarms[0]

    def add_active(self):
        """No copies: requests with their gates run, and procedures that wait for a decision."""
        for number in range(ACTIVE // 2):
            self._ask(self._branch(f"open-{number}"), f"Open request {number} {_words(number)}")
            self._agent.starts(
                "issue-triage", "eager-pm", f"Open triage {number} {_words(-number)}"
            )

    def _branch(self, name):
        self.world.workspace.commit({f"{name}.txt": "line\n" * 40}, f"Work on {name}", on=name)
        return name

    def _ask(self, branch, title):
        self._agent.run_id = self.world.request(branch, "--title", title)

    def _follow(self, procedure, mode, **params):
        status = self._agent.starts(procedure, mode, "Finished run", **params)
        while status["waitingOn"]:
            status = self._agent.decides(*answer_to(status))
        return self._original(params.get("branch", "main"))

    def _merge(self):
        self._ask(self._branch("landed"), "Finished run")
        Reviewer(self.world).merges(self._agent)
        self._agent.status()  # This records the merge in the journal.
        workspace = self.world.workspace
        workspace.git("switch", "-q", "main")
        workspace.git("pull", "-q", "--ff-only", "origin", "main")
        return self._original("landed")

    def _original(self, branch):
        folder, git = self.world.run_dir(self._agent.run_id), self.world.workspace.git
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): path.read_text() for path in paths}
        return Original(folder.name, files, *git("rev-parse", branch, f"{branch}^{{tree}}").split())

    def _copy(self, kind, number):
        original, at = self._originals[kind], time.time() - 3600 - number * _SPACING
        run_id = str(ULID.from_timestamp(at))
        swaps = {original.run_id: run_id, "Finished run": f"Finished run {number}"}
        if kind != "triaged":
            tree = self._objects.tree_with("counter.txt", f"{number}\n")
            head = self._objects.commit(tree, [self._tip], f"Count to {number}\n", at)
            swaps |= {original.head: head, original.tree: tree, self._start: self._tip}
            swaps[original.tree[:12]] = tree[:12]
            if kind == "merged":
                self._approve(run_id, head, tree, at)
        for name in ("evidence", "artifacts"):
            (self.runs / run_id / name).mkdir(parents=True)
        for name, text in original.files.items():
            for old, new in swaps.items():
                name, text = name.replace(old, new), text.replace(old, new)
            text = _TIME.sub(to_iso(at), text)
            if name == "run.json":
                size = (self.runs / run_id / "events.ndjson").stat().st_size
                text = json.dumps(json.loads(text) | {"journalSize": size}, indent=2)
            elif name.startswith("evidence/") and '"signature"' in text:
                evidence = json.loads(text)["evidence"]
                signature = self._verifier.sign(canonical(evidence), NAMESPACE)
                text = json.dumps({"evidence": evidence, "signature": signature})
            (self.runs / run_id / name).write_text(text)

    def _approve(self, run_id, head, tree, at):
        trailers = replace(self._approval, head=head, policy=self._tip, run=run_id).trailers()
        message = f"Merge\n\n{trailers}"
        self._tip = self._objects.commit(tree, [self._tip, head], message, at, self._reviewer)
