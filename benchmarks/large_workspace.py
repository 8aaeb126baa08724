"""Builds a workspace with a long history, from copies of runs that deck itself made.

Each copy has its own id, times, commit, tree and signatures, so that checking one saves deck no
work on the next. Each merged request has its own signed approval on the forge.
"""

import json
import random
import re
import time
from dataclasses import dataclass, replace

from ulid import ULID

from benchmarks.objects import Objects, Signer
from deck.factory import open_project
from deck.gates.evidence_store import NAMESPACE
from deck.lock.approval import parse_approval
from deck.model.digests import canonical
from deck.model.times import to_iso
from deck.storage.paths import require_workspace, state_dir
from tests.agent.agent import Agent, AnsweringReviewer
from tests.builtin.project import answer_to
from tests.roles import Team

ACTIVE = 100
MIX = ("merged", "merged", "reviewed", "reviewed", "reviewed", *["triaged"] * 5)
_SPACING = 600  # seconds between finished runs
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_WORDS = "fix add drop the a for invoice totals cache export login retry parser rounding"


def _words(seed):
    """Return random words for a title, so that rows differ as real ones do."""
    return " ".join(random.Random(str(seed)).sample(_WORDS.split(), 5))


@dataclass(frozen=True)
class TemplateRun:
    """A real finished run, to be copied."""

    run_id: str
    files: dict[str, str]
    head: str
    tree: str


class LargeWorkspace:
    """A workspace that can be filled with finished and active runs."""

    def __init__(self, folder):
        self.world = world = Team.create(folder)
        self.runs = world.run_dir("")
        self._agent = Agent(world)
        self._start = world.forge.tip()
        self._templates = {
            "triaged": self._run_procedure("issue-triage", "eager-pm"),
            "reviewed": self._run_procedure(
                "pr-review", "senior-dev", branch=self._branch("review")
            ),
            "merged": self._merge(),
        }
        self._approval = parse_approval(world.forge.git("log", "-1", "--format=%B", "main"))
        self._objects = Objects(world.workspace)
        self._reviewer = Signer(world.key.path)
        self._verifier = Signer(state_dir("verifier") / "key")
        self._tip, self._made = world.forge.tip(), len(self._templates)

    def add_finished(self, total, mix=MIX):
        """Add finished runs until there are `total`. Later calls add older ones."""
        numbers = range(self._made, total)
        for number in reversed(numbers):
            self._copy(mix[number % len(mix)], number, time.time() - 3600 - number * _SPACING)
        self._made = total
        self._push()

    def add_merges(self, count):
        """Add requests that were merged just now, and so after every open request was made.

        Half have an approval that names another run, as the items of a batch do.
        """
        for number in range(self._made, self._made + count):
            self._copy("merged", number, time.time(), is_named=number % 2 == 0)
        self._made += count
        self._push()

    def add_requests(self, count):
        """Add real open requests whose gates have run."""
        for number in range(count):
            self._request(self._branch(f"open-{number}"), f"Open request {number} {_words(number)}")

    def _push(self):
        workspace = self.world.workspace
        workspace.git("push", "-q", "origin", f"{self._tip}:refs/heads/main")
        workspace.git("switch", "-qC", "main", self._tip)
        alarms = open_project(require_workspace(workspace.path)).read_forge().alarms
        assert not alarms, alarms[0]

    def add_active(self):
        """Add real open runs: requests whose gates have run, and procedures awaiting a decision."""
        for number in range(ACTIVE // 2):
            self._request(self._branch(f"open-{number}"), f"Open request {number} {_words(number)}")
            self._agent.starts(
                "issue-triage", "eager-pm", f"Open triage {number} {_words(-number)}"
            )

    def _branch(self, name):
        self.world.workspace.commit({f"{name}.txt": "line\n" * 40}, f"Work on {name}", on=name)
        return name

    def _request(self, branch, title):
        self._agent.run_id = self.world.request(branch, "--title", title)

    def _run_procedure(self, procedure, mode, **params):
        status = self._agent.starts(procedure, mode, "Finished run", **params)
        while status["waitingOn"]:
            status = self._agent.decides(*answer_to(status))
        return self._template(params.get("branch", "main"))

    def _merge(self):
        self._request(self._branch("landed"), "Finished run")
        AnsweringReviewer(self.world).merges(self._agent)
        self._agent.status()  # This records the merge in the journal.
        workspace = self.world.workspace
        workspace.git("switch", "-q", "main")
        workspace.git("pull", "-q", "--ff-only", "origin", "main")
        return self._template("landed")

    def _template(self, branch):
        folder, git = self.world.run_dir(self._agent.run_id), self.world.workspace.git
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): path.read_text() for path in paths}
        return TemplateRun(
            folder.name, files, *git("rev-parse", branch, f"{branch}^{{tree}}").split()
        )

    def _copy(self, kind, number, at, *, is_named=True):
        template = self._templates[kind]
        run_id = str(ULID.from_timestamp(at))
        swaps = {template.run_id: run_id, "Finished run": f"Finished run {number}"}
        if kind != "triaged":
            tree = self._objects.tree_with("counter.txt", f"{number}\n")
            head = self._objects.commit(tree, [self._tip], f"Count to {number}\n", at)
            swaps |= {template.head: head, template.tree: tree, self._start: self._tip}
            swaps[template.tree[:12]] = tree[:12]
            if kind == "merged":
                self._approve(run_id if is_named else str(ULID()), head, tree, at)
        for name in ("evidence", "artifacts"):
            (self.runs / run_id / name).mkdir(parents=True)
        for name, text in template.files.items():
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
