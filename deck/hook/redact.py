"""Takes what looks like a secret out of a command, before it is written down."""

import re

_MARK = "[redacted]"
_LONGEST = 1000
_WORDS = r"token|secret|passw|passphrase|pass\b|pwd|credential|auth(?!or\b)|key|cookie|[_-]pat\b"
_NAME = rf"[\w.-]{{0,40}}(?:{_WORDS})[\w.-]{{0,40}}"
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|(?:\\.|[^\s"'&;|])+)"""
# Each keeps its first group, and loses the rest.
_SECRETS = (
    r"()-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*",
    r"(://)[^/\s]+(?=@)",
    rf"""(\b{_NAME}\\?["']?:\s*\\?["']?)(?!//)[^"'\n]+(?=["'\n])""",
    rf"((?:authorization|token|api-key|cookie):)(?=\S){_VALUE}",
    rf"(\b(?:bearer|basic)\s+){_VALUE}",
    rf"(\b{_NAME}=){_VALUE}",
    rf"(\s--{_NAME}\s+){_VALUE}",
    rf"(\b(?:curl|https?|xh)\b.*?\s(?:-[a-z]*u\s*|-a\s+|--user[=\s]+)){_VALUE}",
    r"()\b(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|npm_|pypi-|eyJ)[\w.-]{12,}",
    r"()\bAKIA[0-9A-Z]{16}",
)


def redacted(command: str) -> str:
    # Cut twice: first to bound the work, and at the end so that no secret is left half matched.
    text = command[: _LONGEST * 4]
    if len(text) < len(command):
        text = text.rpartition(" ")[0]
    for pattern in _SECRETS:
        text = re.sub(pattern, rf"\1{_MARK}", text, flags=re.IGNORECASE)
    whole = len(text) <= _LONGEST and len(command) <= _LONGEST * 4
    return text if whole else f"{text[:_LONGEST]}…"
