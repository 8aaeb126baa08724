"""A repository on the stand-in, an agent with a clone of it, and a reviewer."""

from dataclasses import dataclass

import pytest

from deck.assess.github.shadows import follow_pulls
from deck.core.diagnostics import DeckError
from deck.review.desk import Desk
from tests.review.people import Reviewer, Team
from tests.world import Key, Repo

SOURCE = "github:acme/widgets"


class Hosted(Team):
    """Its policy has no gates of its own, so GitHub's checks are all there is."""

    @classmethod
    def on(cls, hub, folder, *, ruled=True, **policy):
        team = cls(folder, Repo(folder), hub.repo, Key.create(folder / "reviewer"))
        team.hub = hub
        if ruled:
            hub.commit("main", {".deck/policy.yaml": team.policy(**{"gates": {}, **policy})})
        return team

    def clones(self):
        Repo(self.folder).git("clone", "-q", "--template=", self.forge.path, "widgets")
        self.workspace = Repo(self.folder / "widgets")
        self.workspace.git("remote", "set-url", "origin", self.hub.origin)
        return self

    def green(self, branch="fix", files=None, **fields):
        """A pull request whose one check has passed."""
        pull = self.hub.open(branch, files or {f"{branch}.txt": "fine\n"}, **fields)
        self.hub.check(pull.head, "test")
        return pull

    def agent_asks(self, branch, *args, files=None, **variables):
        if files:
            self.workspace.commit(files, f"Work on {branch}", on=branch)
        return self.deck("request", *args, branch, env=self.hub.env("agent") | variables)

    def reviewer(self, source=SOURCE):
        return OnGitHub(Desk([str(source)], key=self.key.path), self.workspace.path)

    def audit(self, expect=0):
        return self.json("audit", SOURCE, expect=expect)

    def rows(self, *sources):
        return {each["runId"]: each for each in self.json("status", *sources)["runs"]}

    def merges_sent(self):
        return [each.body for each in self.hub.sent("PUT")]


@dataclass
class OnGitHub(Reviewer):
    @property
    def survey(self):
        return self.desk._survey(self.run(""))

    def detail(self, run_id="pr-1"):
        """After a poll, as an open deck makes them."""
        self.survey.source.sweep()
        github = self.survey.read().forge.github
        github.watched = tuple(github.view.rows)
        follow_pulls(self.survey, poll=True)
        self.survey.read()
        return self.desk.detail(self.run(run_id))

    def reads(self, run_id="pr-1"):
        return self.detail(run_id).merge

    def blocked(self, run_id="pr-1"):
        """The blockers by code, having made sure that the dialog does not open."""
        merge = self.reads(run_id)
        with pytest.raises(DeckError):
            self.desk.offer(self.run(run_id), merge.candidate)
        return {each.code: each.message for each in merge.blockers}
