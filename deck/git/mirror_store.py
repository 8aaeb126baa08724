"""A mirror's files: its settings, refs and locks, and the inventory that shows when one is lost."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from deck.git.command import CommandResult, Git
from deck.git.remote import Remote
from deck.model.diagnostics import DeckError
from deck.storage import files
from deck.storage.file_locks import file_lock

# Written only after git has checked that the object arrived with all that it points to.
FETCHED = "refs/fetched/"
ACKNOWLEDGEMENTS = "refs/deck/acknowledgements/"
LONG_SECONDS = 1800  # for a git command that may read the whole history

_HASH = r"[0-9a-f]{40}|[0-9a-f]{64}"
_PACKED_REF = re.compile(rf"^({_HASH}) ((?:{FETCHED}|{ACKNOWLEDGEMENTS})\1)$", re.MULTILINE)
_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx)")
# No ref names a merged tree or an unsent approval, so `git gc` must delete nothing. The two
# indexes are off because they can list objects that are lost.
_SETTINGS = """\
[core]
\tcommitGraph = false
\tmultiPackIndex = false
[extensions]
\tpreciousObjects = true
"""
_HEAD = "ref: refs/heads/unborn\n"
# Formatting mistakes of older tools, which every parser reads the same way.
HARMLESS = ("zeroPaddedFilemode", "zeroPaddedDate", "badTimezone", "missingSpaceBeforeDate")
_STRICT = ("fetch.fsckObjects=true", *(f"fetch.fsck.{name}=ignore" for name in HARMLESS))


def is_hash(name: str) -> bool:
    return re.fullmatch(_HASH, name) is not None


def new_generation() -> str:
    return os.urandom(8).hex()


def target_of(ref: str) -> str:
    """Return the object that one of the mirror's refs points to. Each is named after it."""
    return ref.rpartition("/")[2]


@dataclass(frozen=True)
class Inventory:
    """The object files and refs that a mirror contained. Only a repack or a repair removes any."""

    generation: str = ""  # changes with each repair, so that open decks drop their caches
    sizes: dict[str, int] = field(default_factory=dict)  # by path below `objects`
    refs: frozenset[str] = frozenset()
    suspect: bool = False  # damage was seen, and is not repaired yet

    def contains(self, other: "Inventory") -> bool:
        return other.sizes.items() <= self.sizes.items() and other.refs <= self.refs

    @property
    def packs(self) -> dict[str, int]:
        return {name: size for name, size in self.sizes.items() if name.endswith(".pack")}

    @property
    def loose(self) -> list[str]:
        return [name for name in self.sizes if not name.startswith("pack/")]


def is_intact(known: Inventory | None, now: Inventory) -> bool:
    """Whether a scan shows no damage, and everything that the stored inventory lists."""
    return known is not None and not (known.suspect or now.suspect) and now.contains(known)


class MirrorStore:
    """The files of one mirror. Its `git` repairs nothing, so it is safe under `writing`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.objects = path / "objects"
        self.git = Git(path)
        self._inventory = Path(f"{path}.inventory")  # Outside, to survive a deleted folder.
        self._packed: tuple[object, frozenset[str]] = (None, frozenset())

    @contextlib.contextmanager
    def writing(self, *, wait: bool = True) -> Iterator[None]:
        """Hold the lock for fetching, repairing or deleting. Raises OSError if it cannot `wait`."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file_lock(f"{self.path}.lock", wait=wait):
            yield

    @contextlib.contextmanager
    def object_files_lock(self, *, exclusive: bool = False) -> Iterator[None]:
        """Hold the lock that gates share. A repack needs it alone, to delete object files."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file_lock(f"{self.path}.borrowed", shared=not exclusive):
            yield

    def has_ref(self, ref: str) -> bool:
        return os.path.exists(self.path / ref) or ref in self._packed_refs()

    def refs(self, prefix: str) -> set[str]:
        """List the refs below `prefix`, loose or packed, even those whose file is damaged."""
        # Loose ones first, since `git pack-refs` moves them the other way.
        loose = {prefix + name for name in _sizes(self.path / prefix) if is_hash(name)}
        return loose | {ref for ref in self._packed_refs() if ref.startswith(prefix)}

    def scan(self) -> Inventory:
        """List what is on disk now. It is `suspect` if a file is visibly damaged."""
        sizes = {
            path: size
            for folder in _sizes(self.objects)
            for name, size in _sizes(self.objects / folder).items()
            if _OBJECT_FILE.fullmatch(path := f"{folder}/{name}")
        }
        loose = {
            prefix + name: size == len(name) + 1
            for prefix in (FETCHED, ACKNOWLEDGEMENTS)
            for name, size in _sizes(self.path / prefix).items()
            if is_hash(name)
        }
        intact = self.has_settings() and all(loose.values()) and all(sizes.values())
        return Inventory("", sizes, self._packed_refs().union(loose), not intact)

    def read_inventory(self) -> Inventory | None:
        """Return the stored inventory, or None if there is no readable one."""
        try:
            record = json.loads(self._inventory.read_bytes())
            sizes, refs = dict(record["sizes"]), frozenset(record["refs"])
            return Inventory(record["generation"], sizes, refs, record["suspect"])
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def write_inventory(self, inventory: Inventory) -> None:
        """Store the inventory. The caller holds `writing`. Raises DeckError."""
        record = {"version": 1, **vars(inventory), "refs": sorted(inventory.refs)}
        data = json.dumps(record).encode()
        files.replace(self.path.parent, self._inventory.name, data=data, durable=False)

    def record_additions(self) -> Inventory | None:
        """Add new files to the inventory, and return it. Lost ones stay listed."""
        with (
            contextlib.suppress(OSError, DeckError),  # A later check records them.
            self.writing(wait=False),
        ):
            if known := self.read_inventory():
                now = self.scan()
                known = replace(known, sizes=now.sizes | known.sizes, refs=now.refs | known.refs)
                self.write_inventory(known)
                return known
        return None

    def has_settings(self) -> bool:
        """Whether git accepts the folder as a repository, and will delete none of its objects."""
        try:
            config, head = (self.path / "config").read_bytes(), (self.path / "HEAD").read_bytes()
        except OSError:
            return False
        has_folders = self.objects.is_dir() and (self.path / "refs").is_dir()
        return has_folders and head == _HEAD.encode() and b"preciousObjects = true" in config

    def write_settings(self, hash_length: int) -> None:
        """Create the repository, or restore all of it but its objects and refs."""
        draft = Path(f"{self.path}.new")
        shutil.rmtree(draft, ignore_errors=True)
        hashing = "sha256" if hash_length == 64 else "sha1"
        options = ("--quiet", "--bare", "--template=", f"--object-format={hashing}")
        # Refs are read as files, which costs no process.
        git = Git(None).with_env(GIT_DEFAULT_REF_FORMAT="files")
        git("init", *options, "--initial-branch=unborn", str(draft))
        with open(draft / "config", "a") as config:
            config.write(_SETTINGS)
        if not self.path.is_dir():
            self.path.unlink(missing_ok=True)
            os.rename(draft, self.path)
            return
        for folder in ("objects/pack", "objects/info", "refs"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        for name in ("config", "HEAD"):
            os.replace(draft / name, self.path / name)
        shutil.rmtree(draft)

    def fetch(self, remote: Remote, names: Iterable[str], *, strict: bool = False) -> CommandResult:
        """Fetch objects by hash, and give each a ref. The caller holds `writing`."""
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        return Git(self.path, remote.env()).attempt(
            *(word for setting in _STRICT if strict for word in ("-c", setting)),
            "fetch",
            *options,
            *remote.program("upload-pack"),
            "--stdin",
            "--",
            remote.address,
            stdin="".join(f"+{name}:{FETCHED}{name}\n" for name in names).encode(),
            timeout=LONG_SECONDS,
        )

    def _packed_refs(self) -> frozenset[str]:
        path = self.path / "packed-refs"
        try:
            if (stamp := files.stamp_of(path.stat())) != self._packed[0]:
                lines = _PACKED_REF.findall(path.read_text(errors="replace"))
                self._packed = stamp, frozenset(ref for _, ref in lines)
        except OSError:
            return frozenset()
        return self._packed[1]


def present_objects(git: Git, names: Iterable[str]) -> set[str]:
    """Return those of `names` that the repository contains. Raises DeckError."""
    request = "".join(f"{name}\n" for name in names).encode()
    listing = git("cat-file", "--batch-check=%(objectname)", stdin=request).text
    return set(filter(is_hash, listing.split("\n")))


def _sizes(folder: Path) -> dict[str, int]:
    """Return the size of each entry in a folder. A missing folder has none."""
    sizes = {}
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            try:
                sizes[entry.name] = entry.stat().st_size
            except FileNotFoundError:  # git has just renamed it.
                continue
    return sizes
