"""A real git checkout of one tree, with no history and no way back to where it came from."""

from pathlib import Path

from deck.git.command import Git

_SECONDS = 1800
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "deck"), ("EMAIL", "deck@localhost"))
}


def check_out(mirror: Path, tree: str, target: Path) -> None:
    """Raises DeckError."""
    hashing = "sha256" if len(tree) == 64 else "sha1"
    Git(None)("init", "-q", "--template=", "-b", "main", f"--object-format={hashing}", str(target))
    pack = target / ".git/objects/pack/pack-tree.pack"
    with open(pack, "wb") as file:
        packing = ("pack-objects", "-q", "--revs", "--stdout", "--window=0")
        Git(mirror)(*packing, stdin=f"{tree}\n".encode(), stdout=file, timeout=_SECONDS)
    git = Git(None, cwd=target).with_env(**_IDENTITY)
    git("index-pack", str(pack), timeout=_SECONDS)
    git("update-ref", "HEAD", git("commit-tree", "-m", "The tree under test", tree).text)
    git("read-tree", "--reset", "-u", "HEAD", timeout=_SECONDS)


def tree_of(mirror: Path, commit: str) -> str | None:
    asking = ("rev-parse", "--verify", "-q", "--end-of-options", f"{commit}^{{tree}}")
    return Git(mirror).attempt(*asking).text or None
