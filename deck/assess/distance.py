"""What can be checked of the lock only by asking other hosts. Answers are kept for a while."""

import os
import re
import tempfile
import time
from dataclasses import dataclass, replace
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from deck.assess.far_project import FarProject, OnHost
from deck.assess.project import ForgeState, Project
from deck.core.diagnostics import DeckError
from deck.core.hosts import destination
from deck.core.strength import LockFacts
from deck.git.command import run
from deck.git.probe import Probed, probe
from deck.paths import state_dir
from deck.store.ssh.messages import Reach

# Each probe is a refused push in the forge's logs.
_KEPT_SECONDS, _RETRY_SECONDS = 600.0, 60.0


@dataclass(frozen=True)
class _Found:
    inputs: object
    until: float
    probed: Probed


_found: WeakKeyDictionary[Project, _Found] = WeakKeyDictionary()


def from_afar(facts: LockFacts, project: Project, forge: ForgeState) -> LockFacts:
    tip = forge.listing.tip(forge.root)
    if tip and forge.lock_id and not (forge.path or forge.problem or forge.is_workspace):
        probed = _probed(project, forge, tip)
        facts = replace(
            facts, hook=probed.hook, agents_reach_forge=False if probed.sealed else None
        )
    return _of_agents(facts, project, forge) if isinstance(project, FarProject) else facts


def _probed(project: Project, forge: ForgeState, tip: str) -> Probed:
    inputs, last = (forge.address, forge.lock_id, tip), _found.get(project)
    if last is None or last.inputs != inputs or time.monotonic() > last.until:
        probed = probe(project.mirror, forge.remote, forge.root, tip)
        kept = _RETRY_SECONDS if probed.hook == "unknown" else _KEPT_SECONDS
        last = _found[project] = _Found(inputs, time.monotonic() + kept, probed)
    return last.probed


def _of_agents(facts: LockFacts, project: FarProject, forge: ForgeState) -> LockFacts:
    source = project.source
    facts = replace(facts, workspace=source.name, agents_apart=None)
    if isinstance(forge.remote, OnHost):
        facts = replace(facts, agents_reach_forge=True)
    try:
        with tempfile.NamedTemporaryFile(dir=state_dir(), prefix="canary-") as canary:
            reach = source.ask(Reach, "reach", canary=canary.name, forge=_path_in(forge.address))
        forwards = _forwards_agent(source.where.host)
    except (DeckError, OSError):
        return facts
    policy = forge.policy
    listed = [*policy.reviewers.items(), *policy.verifiers.items()]
    return replace(
        facts,
        agents_apart=not reach.reads_canary,
        agents_reach_forge=reach.writes_forge or facts.agents_reach_forge,
        agents_hold=tuple(name for name, keys in listed if set(keys) & set(reach.keys)),
        forwards_agent=forwards,
    )


def _path_in(address: str) -> str:
    """Where the forge would be, if it were on the agents' host."""
    if "://" in address:
        user, path = urlsplit(address).username, re.sub("^/~", "~", urlsplit(address).path)
    else:
        login, _, path = re.sub(r"\[.*?\]", "", address, count=1).partition(":")
        user = login.rpartition("@")[0]
    path = path.removeprefix("~/")
    return path if path.startswith(("/", "~")) else f"~{user or ''}/{path}"


def _forwards_agent(host: str) -> bool:
    """On the user's own logins there. Raises DeckError."""
    settings = run(["ssh", "-G", "--", destination(host)], env=os.environ, timeout=10).text
    return "forwardagent no" not in settings.split("\n")
