"""`deck demo` in a pseudo-terminal."""

import contextlib
import os
import shutil
import signal

import psutil
import pytest

from deck.demo.stage import Stage
from tests.ptydrive import ENTER, ESCAPE, PtyProcess
from tests.world import DECK, Repo, eventually

LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


@pytest.fixture
def scratch(tmp_path):
    folder = tmp_path / "scratch"
    folder.mkdir()
    yield folder
    for left in folder.iterdir():
        Stage(left).clear()


def demo(scratch, **env):
    env = {"TMPDIR": str(scratch), **env}
    return PtyProcess([*DECK, "demo"], cols=100, rows=30, env=env, cwd=scratch.parent)


def leftovers(scratch):
    """Files in `scratch`, and processes that mention it anywhere."""
    found = list(scratch.iterdir())
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if str(scratch) in str((process.cmdline(), process.environ(), process.cwd())):
                found.append(process.cmdline())
    return found


def shows(terminal, *texts):
    terminal.wait_until(lambda screen: all(text in screen for text in texts), 60, what=str(texts))


def opens(terminal, *texts):
    """The selection stays on whichever agent asked first, so go to the ready request."""
    shows(terminal, "◆ merge", *texts)
    terminal.send("g")
    shows(terminal, "m merge")


def picks(terminal, word, *texts):
    """Filter the queue down to one run."""
    terminal.send(ESCAPE)
    shows(terminal, "Speed up", "Add a reduced", "Simplify")
    terminal.send(f"/{word}{ENTER}")
    shows(terminal, f"/ {word}", *texts)


def test_a_branch_really_merges_runs_go_on_when_answered_and_the_users_home_is_never_used(
    scratch, home
):
    # Any of these would stop the demo if it were read.
    settings = {".gitconfig": "[broken", "deck/config.yaml": "sandbox: [", "git/config": "[broken"}
    for name, text in settings.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    before = set(home.rglob("*"))
    xdg = {f"XDG_{kind}_HOME": str(home) for kind in ("CONFIG", "STATE", "CACHE")}

    with demo(scratch, **xdg) as terminal:
        opens(terminal, "claim contradicted", "≠ conflict", "… decision", "3 need you")
        stage = Stage(next(scratch.iterdir()))
        workspace, forge = Repo(stage.workspace), Repo(stage.forge)
        head = stage.run("git", "rev-parse", "fix-rounding")
        pushed = workspace.attempt("push", "origin", "fix-rounding:main", env=stage.env)
        assert "deck" in pushed.stderr.partition("remote:")[2]

        terminal.send("m")
        shows(terminal, "you@example.com")
        terminal.send(head[:7] + ENTER)

        shows(terminal, "✓ merged")
        assert forge.git("rev-parse", "main^2", env=stage.env) == head
        stage.run("deck", "audit")

        picks(terminal, "gross", "test_quantity_counts")
        picks(terminal, "pr-review", "a take over")
        terminal.send("a")
        shows(terminal, "Take over")
        terminal.send(f"\tRounds once\t \t\tRead it\t1{ENTER}")
        shows(terminal, "Type size_up")
        terminal.send("size_up" + ENTER)
        shows(terminal, "· done")

        picks(terminal, "release", "a answer")
        terminal.send("a")
        shows(terminal, "● approve")
        terminal.send(ENTER)
        shows(terminal, "Type approve")
        terminal.send("approve" + ENTER)
        shows(terminal, "· done", "hand_over ✓")
        terminal.send("q")
        assert terminal.wait_exit(30) == 0
    assert leftovers(scratch) == []
    assert set(home.rglob("*")) == before


def test_with_no_sandbox_agents_that_are_sent_back_mend_their_branches(scratch, tmp_path):
    programs = tmp_path / "programs"
    programs.mkdir()
    for name in ("git", "ssh-keygen", "sh"):
        (programs / name).symlink_to(shutil.which(name))

    with demo(scratch, PATH=str(programs)) as terminal:
        opens(terminal, "claim contradicted", "≠ conflict", "gap to read")
        shows(terminal, "no sandbox")
        for word, branch in (
            ("rate", "reduced-rate"),
            ("export", "faster-export"),
            ("gross", "simpler-gross"),
            ("totals", "fix-rounding"),
        ):
            picks(terminal, word, f"{branch} ", "x send back")
            terminal.send("x")
            shows(terminal, "What should the agent change?")
            terminal.send("Try again" + ENTER)
            shows(terminal, "← returned")
        terminal.send(ESCAPE)

        terminal.wait_until(lambda screen: screen.count("◆ merge") == 4, 60)
        terminal.hang_up()
        assert terminal.wait_exit(30) == 128 + signal.SIGHUP
    assert leftovers(scratch) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_while_the_gates_run_leaves_nothing_behind(scratch, number):
    with demo(scratch) as terminal:
        shows(terminal, "Fix rounding")
        if number == signal.SIGKILL:  # Only the agents' process is then left to stop the server.
            eventually(lambda: any(found[-1:] == ["mcp"] for found in leftovers(scratch)[1:]))
        os.kill(terminal.pid, number)
        if number == signal.SIGTERM:
            assert terminal.wait_exit(30) == 128 + number
            assert LEAVE_ALTERNATE_SCREEN in terminal.raw
            assert leftovers(scratch) == []
        eventually(lambda: not leftovers(scratch))


def test_without_git_it_says_so_and_leaves_nothing_behind(scratch):
    with demo(scratch, PATH=str(scratch)) as terminal:
        assert terminal.wait_exit(30) == 2
        assert b"deck needs git" in terminal.raw
    assert leftovers(scratch) == []
