"""Prints what became of a `deck request`, and waits for its gates if that was asked for."""

import sys
from argparse import Namespace
from dataclasses import replace

from deck.agent.guidance import LEFT_TO_VERIFIER
from deck.agent.inbox import Inbox
from deck.agent.merge_request import RecordedRequest
from deck.agent.notices import notices_of
from deck.agent.outside_verifier import wait_for_verifier
from deck.agent.status_reader import StatusReader
from deck.cli.output import emit, report, say
from deck.cli.show import print_detail
from deck.config.loading import outside_verifier
from deck.model.text import listed
from deck.runs.journal import RunDir
from deck.status.assessor import check_detail
from deck.status.background import with_background
from deck.workspace.agent_workspace import AgentWorkspace


def report_request(workspace: AgentWorkspace, request: RecordedRequest, args: Namespace) -> None:
    """Print the recorded request, and with `--wait` its result. Raises DeckError."""
    run_id, candidate = request.run_dir.run_id, request.candidate
    if not args.json:
        say(f"Asked to merge {candidate.branch} into {candidate.target}: run {run_id}")
    pull, failure = request.pull_request()
    if failure:
        say(f"The request is recorded, but not on GitHub. {failure}", to=sys.stderr)
    elif pull and not args.json:
        found = workspace.pulls.pull_of(request.run_dir) if workspace.pulls else None
        say(f"Pull request: {pull}" + (f" (opened by {found[0].author})" if found else ""))
    report(request.warnings, to=sys.stderr)
    inbox, statuses = Inbox(workspace.dirs), StatusReader(workspace, replies=False)
    _print_unread(workspace, inbox, request.run_dir)
    if args.wait and outside_verifier():
        if not wait_for_verifier(lambda: statuses.read(run_id).detail):
            say(LEFT_TO_VERIFIER, to=sys.stderr)
    elif args.wait:
        if not args.json and sys.stderr.isatty():
            say("Waiting for the gates. They keep running if you press Ctrl-C.", to=sys.stderr)
        if not args.json and request.wait_for_own_gates():
            detail = check_detail(workspace, run_id)
            gates = detail.gates
            if all(gate.status == "pass" for gate in (*gates, *detail.new_gates)):
                say(f"Passed: {listed([gate.name for gate in gates])}. Comparing with the base.")
        request.wait(workspace)
    if args.json:
        emit({"runId": run_id, **({"pullRequest": pull} if pull or failure else {})})
    elif args.wait or candidate.tree is None:
        say()
        status = statuses.read(run_id)
        print_detail(with_background(workspace, status.detail))
        inbox.take(run_id, status.notices)
    else:
        gates_note = LEFT_TO_VERIFIER if outside_verifier() else "The gates are running."
        say(f"{gates_note} `deck wait {run_id}` returns when it is your turn.")


def _print_unread(workspace: AgentWorkspace, inbox: Inbox, run_dir: RunDir) -> None:
    """Print any review or answer that the agent has not had, since asking again would hide it."""
    run_id = run_dir.run_id
    unchecked = workspace.source.detail(run_id)
    if pulls := workspace.pulls:
        pulls.focus(run_dir)
        conversation = pulls.conversation(run_dir, unchecked.conversation)
        unchecked = replace(unchecked, conversation=conversation)
    for notice in inbox.take(run_id, notices_of(unchecked, None, None)):
        for line in notice.text.splitlines():
            say(f"> {line}", to=sys.stderr)
