"""Builds the checkout that CI would have: history, tags, submodules, LFS files, HEAD at the merge.

It borrows the mirror's objects through git's alternates, and adds nothing to the mirror.
"""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deck.gates.content import Submodule, TreeContent
from deck.gates.job import Job, TreeTask
from deck.git.command import Git
from deck.git.lfs import Pointer
from deck.git.merge_drivers import read_attribute_files, using_attributes
from deck.git.submodule_store import SubmoduleStore
from deck.model.diagnostics import DeckError, Diagnostic, error
from deck.storage import files

_SECONDS = 1800
_LATEST_DATE = 1 << 31
_OBJECT_FILE = re.compile(r"[0-9a-f]{38,62}|pack-[0-9a-f]+\.(pack|idx)")
_MAX_WORKERS = 8
_UNAVAILABLE = ("unreachable", "submodule_missing", "lfs_missing")


class ContentGoneError(DeckError):
    """A comparison tree needs content that cannot be fetched, and that the candidate has dropped.

    It must not hold up the merge, or no change could replace a submodule whose server is gone.
    """


def check_out(job: Job, task: TreeTask, folder: Path, objects_at: Path | None) -> None:
    """Check out `task` in a new folder. Raises DeckError or OSError.

    `objects_at` is where the gate will find the mirror's objects. With None, it gets a copy.
    """
    refs, content = _refs(job), _content(job, task.tree)
    git = _create_repository(folder, job.objects, refs, task.tree)
    _write_files(folder, _commit(git, job.base, task))
    _add_content(job, content, folder, objects_at)
    _share_objects(folder, objects_at)


def object_files(objects: Path) -> set[tuple[int, str]]:
    """List each object file with its folder's inode. deck only ever adds to a mirror."""
    return {
        (inode, name)
        for folder, _, names in os.walk(objects)
        for inode in [os.stat(folder).st_ino]
        for name in filter(_OBJECT_FILE.fullmatch, names)
    }


def tree_paths(mirror: Path, tree: str) -> list[str]:
    """List the files of a tree, or none if git cannot."""
    try:
        return Git(mirror)("ls-tree", "-r", "-z", "--name-only", tree).text.split("\0")
    except DeckError:  # Failing tests then have no file and line, which changes no result.
        return []


def tree_of(mirror: Path, commit: str) -> str | None:
    """Return a commit's tree, or None if the mirror lacks the commit."""
    query = ("rev-parse", "--verify", "-q", "--end-of-options", f"{commit}^{{tree}}")
    return Git(mirror).attempt(*query).text or None


def _create_repository(folder: Path, objects: Path, refs: Mapping[str, str], sample: str) -> Git:
    """Create a repository that borrows `objects`, whose ids are as long as `sample`."""
    hashing = "sha256" if len(sample) == 64 else "sha1"
    options = ("-q", "--template=", f"--object-format={hashing}")
    Git(None).with_env(GIT_DEFAULT_REF_FORMAT="files")("init", *options, str(folder))
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(f"{objects}\n"))
    # One file, since there may be thousands of tags, and some may differ only by case.
    packed = "".join(f"{name} {ref}\n" for ref, name in refs.items())
    (folder / ".git/packed-refs").write_bytes(os.fsencode(packed))
    return Git(None, cwd=folder)


def _write_files(folder: Path, commit: str) -> None:
    """Check out a commit, and meanwhile check that the history is whole."""
    (folder / ".git/HEAD").write_text(f"{commit}\n")
    git, workers = Git(None, cwd=folder), str(min(os.cpu_count() or 1, _MAX_WORKERS))
    parallel = git.with_env(
        GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0="checkout.workers", GIT_CONFIG_VALUE_0=workers
    )
    with ThreadPoolExecutor(1) as pool:
        # In a pipeline, a gate would take git's failure on a missing commit for an empty answer.
        walk = pool.submit(git, "rev-list", "--quiet", "--all", timeout=_SECONDS)
        parallel("read-tree", "--reset", "-u", "HEAD", timeout=_SECONDS)
        walk.result()


def _share_objects(folder: Path, objects_at: Path | None) -> None:
    """Point a repository at the place where the gate finds its objects, or give it a copy."""
    alternates = folder / ".git/objects/info/alternates"
    if objects_at:
        alternates.write_bytes(os.fsencode(f"{objects_at}\n"))
    else:
        Git(None, cwd=folder)("repack", "-a", "-d", "-q", "--window=0", timeout=_SECONDS)
        alternates.unlink()


def _content(job: Job, tree: str) -> TreeContent:
    try:
        return job.content_of(tree)
    except DeckError as cause:
        problem = Diagnostic(cause.diagnostic.code, job.forge, cause.diagnostic.advice)
    if job.tasks and tree != job.tasks[0].tree and problem.code in _UNAVAILABLE:
        _content(job, job.tasks[0].tree)
        raise ContentGoneError(problem)
    raise DeckError(problem)


def _add_content(job: Job, content: TreeContent, folder: Path, objects_at: Path | None) -> None:
    """Add a repository's LFS files and submodules."""
    if content.lfs_files:
        _write_lfs_files(job.mirror, content.lfs_files, folder)
    for submodule in content.submodules:
        _add_submodule(job, submodule, folder, objects_at)


def _add_submodule(job: Job, submodule: Submodule, parent: Path, objects_at: Path | None) -> None:
    """Check out a submodule with its own `.git` folder, so that its name never becomes a path."""
    folder, commit = parent / submodule.path, submodule.commit
    with files.folder(parent, *submodule.path.split("/")) as descriptor:
        if os.listdir(descriptor):
            message = f"The submodule {submodule.path} has the same path as other files."
            raise error("git_failed", submodule.path, f"{message} Rename one of them.")
    store = SubmoduleStore.of(job.mirror, submodule.address)
    objects = store.path / "objects"
    try:
        _create_repository(folder, objects, store.tags_of(commit), commit)
        _write_files(folder, commit)
    except DeckError as cause:
        store.discard_if_damaged()
        message = f"In the submodule {submodule.path}, {cause.diagnostic.message}"
        raise error(cause.diagnostic.code, submodule.path, message) from None
    for key, value in (("url", submodule.url), ("active", "true")):
        Git(None, cwd=parent)("config", "--", f"submodule.{submodule.name}.{key}", value)
    _add_content(job, submodule.content, folder, objects_at)
    _share_objects(folder, objects_at and objects_at / objects.relative_to(job.objects))


def _write_lfs_files(mirror: Path, pointers: Sequence[Pointer], folder: Path) -> None:
    """Replace pointers with their content. Neither deck nor the gate needs git-lfs for this."""
    for pointer in pointers:
        target = files.open_regular(folder, *pointer.path.split("/"), flags=os.O_WRONLY)
        with open(target, "wb") as copy, open(mirror.joinpath(*pointer.parts), "rb") as source:
            copy.truncate()
            if not pointer.matches(source, copy):
                os.unlink(source.name)
                message = f"deck's copy of {pointer.path} was damaged. Run the gates again."
                raise error("lfs_missing", pointer.path, message)
        # With the object in place, a `git lfs pull` in setup has nothing to download.
        stored = folder.joinpath(".git", *pointer.parts)
        stored.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(OSError):  # Two files share it, or there are no hard links here.
            os.link(folder / pointer.path, stored)
    # Without the LFS filter, git would call these files modified.
    paths = os.fsencode("".join(f"{each.path}\0" for each in pointers))
    Git(None, cwd=folder)("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths)


def _refs(job: Job) -> dict[str, str]:
    try:
        refs = dict(job.read_tags())
    except DeckError as cause:
        message = f"The forge's tags could not be fetched. {cause.diagnostic.advice}"
        raise error(cause.diagnostic.code, job.forge, message) from None
    for branch, tip in {**job.branches, job.target: job.base}.items():
        for kind, name in (("heads", branch), ("remotes", f"origin/{branch}")):
            refs[f"refs/{kind}/{name}"] = tip
            # git prefers a tag, so one called `main` would decide what `main...HEAD` means.
            for shadow in (name, f"{kind}/{name}"):
                refs.pop(f"refs/tags/{shadow}", None)
    return refs


def _commit(git: Git, base: str, task: TreeTask) -> str:
    """Return the commit for HEAD. The same base, head and tree always give the same one."""
    head = task.head or base
    parents = list(dict.fromkeys([base, head]))
    listing = git("log", "--no-walk=unsorted", "--format=%T %ct", *parents, "--").text
    trees, dates = zip(*map(str.split, listing.splitlines()), strict=True)
    if trees[-1] == task.tree and not _is_merge(git, base, head, task.tree):
        return head
    date = f"@{min(max(map(int, dates)), _LATEST_DATE)} +0000"
    parts = {"NAME": "deck", "EMAIL": "deck@localhost", "DATE": date}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in parts.items()}
    options = [word for parent in parents for word in ("-p", parent)]
    message = f"Merge {head} into {base}"
    return git.with_env(**env)("commit-tree", *options, "-m", message, task.tree).text


def _is_merge(git: Git, base: str, head: str, tree: str) -> bool:
    """Whether merging `head` gives its own `tree`. A procedure may test a branch that is behind."""
    if head != base and git.attempt("merge-base", "--is-ancestor", base, head).code == 0:
        return True
    if git.attempt("merge-base", "--is-ancestor", head, base).code == 0:
        return False
    with using_attributes(git, read_attribute_files(git, base)) as merger:
        merged = merger.attempt("merge-tree", "--write-tree", base, head, timeout=_SECONDS)
    return merged.text == tree
