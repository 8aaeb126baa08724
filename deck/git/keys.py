"""What can be learnt about an SSH key without using it."""

import base64
from pathlib import Path

from deck.core.diagnostics import error
from deck.git.command import run, scrubbed_env
from deck.lock.rules import public_key

_OPENSSH = b"openssh-key-v1\0"
_MAX_BYTES = 64 << 10


def public_half(key: Path) -> str:
    """`type base64`, from a private key or a public one. Never asks for a passphrase."""
    text = _read(key)
    try:
        if "PRIVATE KEY" not in text:
            return public_key(text)
        if fields := _private_fields(text):
            kind = _split(fields[3], 1)[0].decode()
            return public_key(f"{kind} {base64.b64encode(fields[3]).decode()}")
        # An older, PEM-encoded key keeps its public half inside the encrypted part.
        derived = run(["ssh-keygen", "-y", "-P", "", "-f", str(key.absolute())], env=scrubbed_env())
        return public_key(derived.text or _read(Path(f"{key}.pub")))
    except ValueError:
        advice = "Name a private key, or the .pub file of one in ssh-agent."
        raise error("bad_key", key, "This is not an SSH key.", advice) from None


def has_passphrase(key: Path) -> bool | None:
    """None when only the public half is at hand."""
    text = _read(key)
    if "PRIVATE KEY" not in text:
        private = key.with_suffix("")
        return has_passphrase(private) if key.suffix == ".pub" and private.is_file() else None
    fields = _private_fields(text)
    return fields[0] != b"none" if fields else "ENCRYPTED" in text


def _read(key: Path) -> str:
    try:
        if key.is_file():
            with key.open("rb") as file:
                return file.read(_MAX_BYTES).decode("utf-8-sig", errors="replace")
        message = "There is no key file here."
    except OSError as cause:
        message = f"The key cannot be read: {cause.strerror}."
    raise error("bad_key", key, message, "Name your key with --key FILE.")


def _private_fields(text: str) -> list[bytes]:
    """Cipher, KDF, KDF options and public key: the part of OpenSSH's format that is in clear."""
    try:
        blob = base64.b64decode("".join(line for line in text.split("\n") if "-----" not in line))
    except ValueError:
        return []
    if not blob.startswith(_OPENSSH):
        return []
    head = _split(blob[len(_OPENSSH) :], 3)
    key_count_ends = len(_OPENSSH) + sum(4 + len(field) for field in head) + 4
    return head + _split(blob[key_count_ends:], 1)


def _split(blob: bytes, count: int) -> list[bytes]:
    fields = []
    for _ in range(count):
        end = 4 + int.from_bytes(blob[:4], "big")
        fields.append(blob[4:end])
        blob = blob[end:]
    return fields
