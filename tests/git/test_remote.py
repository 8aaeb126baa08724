"""A repository that is named by its path lists the same refs as it does over a transport."""

import pytest

from deck.git.remote import RefListing, Remote
from tests.world import Repo

TAGS = ("refs/tags/*",)


def create(tmp_path, *options):
    Repo(tmp_path).git("init", "-q", "-b", "feature/trunk", *options, "repo")
    return Repo(tmp_path / "repo")


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_branches_tags_and_the_default_branch_are_listed(tmp_path, hashing):
    repo = create(tmp_path, f"--object-format={hashing}")
    head = repo.commit({"app.txt": "one\n"})
    repo.git("tag", "-a", "-m", "First", "v1")
    for ref in ("refs/heads/größe", "refs/deck/lock", "refs/notes/other"):
        repo.git("update-ref", ref, head)

    listing = Remote(str(repo.path / ".git")).list_refs(also=TAGS)

    at_head = ("HEAD", "refs/heads/feature/trunk", "refs/heads/größe", "refs/deck/lock")
    tags = {"refs/tags/v1": repo.git("rev-parse", "v1"), "refs/tags/v1^{}": head}
    assert listing == RefListing(dict.fromkeys(at_head, head) | tags, "feature/trunk")
    assert listing == Remote(f"file://{repo.path}").list_refs(also=TAGS)


def test_an_empty_repository_has_no_refs(tmp_path):
    assert Remote(str(create(tmp_path).path / ".git")).list_refs() == RefListing({})


def test_a_bundle_is_listed_too(tmp_path):
    repo = create(tmp_path)
    head = repo.commit({"app.txt": "one\n"})
    repo.git("bundle", "create", "-q", tmp_path / "all.bundle", "--all")

    assert Remote(str(tmp_path / "all.bundle")).list_refs().tip("feature/trunk") == head
