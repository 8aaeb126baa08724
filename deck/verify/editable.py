"""Makes a Python install of the workspace mean the checkout instead.

Left alone, such an install has the tests import the workspace's code and not the candidate's, or
in a sandbox, nothing at all.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from deck.verify.mounts import real

_SITES = ("lib/python*/*-packages", "versions/*/lib/python*/site-packages")


def import_roots(toolchains: Sequence[Path], worktrees: Sequence[Path]) -> list[Path]:
    """The folders, relative to the project's top, that the toolchains import it from."""
    sites = {site for root in toolchains for pattern in _SITES for site in root.glob(pattern)}
    innermost = sorted(worktrees, key=lambda tree: -len(tree.parts))
    found = []
    for site in sorted(sites):
        for folder in map(real, _installed_from(site)):
            tree = next((tree for tree in innermost if folder.is_relative_to(tree)), None)
            if tree and not folder.is_relative_to(real(site)):
                found.append(folder.relative_to(tree))
    return list(dict.fromkeys(found))


def _installed_from(site: Path) -> Iterator[Path]:
    for text in _texts(site, "*.pth"):
        yield from (
            site / line.strip() for line in text.splitlines() if line.startswith(("/", "."))
        )
    # The import hooks of setuptools and of the editables library map names to packages.
    for text in (*_texts(site, "__editable__*.py"), *_texts(site, "_editable_impl_*.py")):
        for target in re.findall(r"""['"]\w+['"][:,] ['"](/[^'"\n]+)['"]""", text):
            yield Path(target.removesuffix("/__init__.py")).parent
    # A plain `pip install .` leaves a copy of the workspace's code, just as misleading.
    for text in _texts(site, "*.dist-info/direct_url.json"):
        if (url := re.search(r'"file://(/[^"]+)"', text)) and '"editable": true' not in text:
            project = Path(unquote(url[1]))
            yield project / "src" if (project / "src").is_dir() else project


def _texts(site: Path, pattern: str) -> Iterator[str]:
    for path in sorted(site.glob(pattern)):
        with contextlib.suppress(OSError):
            if path.is_file():
                yield path.read_text(errors="replace").replace("\0", "")
