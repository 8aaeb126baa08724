"""This user's verifier key, which signs evidence and nothing else."""

import contextlib
import tempfile
from pathlib import Path

from deck.core.diagnostics import error
from deck.git.command import run, scrubbed_env
from deck.paths import state_dir

NAMESPACE = "deck-evidence"


def own_key() -> str | None:
    """The public key as `type base64`, or None if this user has never signed evidence."""
    try:
        words = (_folder() / "key.pub").read_text().split()
    except (OSError, ValueError):
        return None
    return " ".join(words[:2]) if len(words) >= 2 else None


def ensure_key() -> str:
    """The public key, made now if there is none."""
    if not _folder().exists():
        with tempfile.TemporaryDirectory(dir=state_dir()) as parent:
            draft = Path(parent, "verifier")
            draft.mkdir(mode=0o700)
            _keygen("-q", "-t", "ed25519", "-N", "", "-C", "deck", "-f", str(draft / "key"))
            # Both halves appear at once, and of two verifiers that race only one can rename.
            with contextlib.suppress(OSError):
                draft.rename(_folder())
    if key := own_key():
        return key
    raise _unusable("its public half cannot be read")


def sign(payload: bytes) -> str:
    ensure_key()
    return _keygen("-Y", "sign", "-n", NAMESPACE, "-f", str(_folder() / "key"), stdin=payload)


def _folder() -> Path:
    return state_dir() / "verifier"


def _keygen(*args: str, stdin: bytes = b"") -> str:
    result = run(["ssh-keygen", *args], env=scrubbed_env(), stdin=stdin)
    if result.code != 0:
        raise _unusable(result.complaint)
    return result.out.decode()


def _unusable(why: str) -> Exception:
    advice = "Remove this folder, and deck makes a new key."
    return error("bad_verifier_key", _folder(), f"The verifier key is unusable: {why}.", advice)
