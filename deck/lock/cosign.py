"""What a further reviewer signs, and how that signature fits on a trailer's line."""

from __future__ import annotations

import json
import textwrap

from deck.lock.history import History
from deck.lock.overrides import Override
from deck.lock.signature import signer

NAMESPACE = "deck-cosign"
_VERSION = 1


def forge_name(history: History, lock_id: str | None, root_tip: str) -> str:
    """Never an address, since each reviewer may reach the forge by another."""
    return f"lock {lock_id}" if lock_id else f"history {history.first_commit(root_tip)}"


def statement(
    forge: str, target: str, base: str, head: str, tree: str, override: Override | None
) -> bytes:
    """`target` is in full."""
    said = {
        "version": _VERSION,
        "forge": forge,
        "target": target,
        "base": base,
        "head": head,
        "tree": tree,
        "override": override and {"of": sorted(override.subjects), "reason": override.reason},
    }
    return json.dumps(said, sort_keys=True, separators=(",", ":")).encode()


def on_one_line(armoured: str) -> str:
    return "".join(line for line in armoured.split("\n") if not line.startswith("-----"))


def cosigner(signed: bytes, line: str) -> str | None:
    """The key that made the signature in `line`. Raises as `signer` does."""
    body = "\n".join(textwrap.wrap(line, 70))
    armoured = f"-----BEGIN SSH SIGNATURE-----\n{body}\n-----END SSH SIGNATURE-----\n"
    return signer(signed, armoured, NAMESPACE)
