"""Which GitHub is meant, and which repository on it.

An agent can write an origin, so an origin only ever yields a name. Every address that is sent a
token is built from the `Host`, which comes from the user's environment.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from deck.core.diagnostics import error

PREFIX = "github:"
_NAME = re.compile(r"([A-Za-z0-9_][\w-]{0,99})/(?!\.\.?$)([\w.-]{1,100})", re.ASCII)
_SCP = re.compile(r"(?:[^\s/@:]+@)?([^\s/@:]+):(?!//)(\S+)")
_LOOPBACK = re.compile(r"localhost|127(\.\d{1,3}){3}|::1")
_HOSTED = re.compile(r"github\.com|[\w-]+\.ghe\.com")  # These keep their API on api.HOST.
_ALIASES = {"www.github.com": "github.com", "ssh.github.com": "github.com"}
_PORTS = {"https": 443, "http": 80}


@dataclass(frozen=True)
class RepoName:
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def address(self) -> str:
        return f"{PREFIX}{self}"


@dataclass(frozen=True)
class Host:
    server: str  # neither ends with a slash
    api: str

    @property
    def name(self) -> str:
        return urlsplit(self.server).netloc

    @property
    def graphql(self) -> str:
        return f"{self.api.removesuffix('/v3')}/graphql"

    def git_url(self, repo: RepoName) -> str:
        return f"{self.server}/{repo}.git"

    def repo_at(self, origin: str) -> RepoName | None:
        """The repository that an https, ssh or scp-like origin names, if it is on this host."""
        if scp := _SCP.fullmatch(origin):
            origin = f"ssh://{scp[1]}/{scp[2].lstrip('/')}"
        there, here = _split(origin), urlsplit(self.server)
        if there is None or _ALIASES.get(there.hostname or "", there.hostname) != here.hostname:
            return None
        path = there.path
        if there.scheme in _PORTS:
            if _odd_port(there) != _odd_port(here) or not path.startswith(f"{here.path}/"):
                return None
            path = path.removeprefix(here.path)
        elif there.scheme not in ("ssh", "git+ssh", "ssh+git", "git"):
            return None
        return repo_name(path.strip("/").removesuffix(".git"))

    def api_path(self, url: str) -> str | None:
        """What follows the API's root in `url`. None if `url` leads anywhere else."""
        there, here = _split(url), urlsplit(self.api)
        if there is None or not there.path.startswith(f"{here.path}/"):
            return None
        places = {(each.scheme, each.hostname, _odd_port(each)) for each in (there, here)}
        if len(places) > 1 or ".." in there.path.split("/"):
            return None
        return there.path.removeprefix(here.path) + (f"?{there.query}" if there.query else "")


PUBLIC = Host("https://github.com", "https://api.github.com")


def repo_name(text: str) -> RepoName | None:
    found = _NAME.fullmatch(text)
    return RepoName(found[1], found[2]) if found else None


def sounds_like_github(origin: str) -> bool:
    """By its host alone, be that an Enterprise Server's name or an alias in an SSH config."""
    scp = _SCP.fullmatch(origin)
    url = _split(f"ssh://{scp[1]}" if scp else origin)
    return bool(url and re.search(r"github|(^|[.-])(gh|ghe|ghes)($|[.-])", url.hostname or ""))


def parse_source(source: str) -> RepoName | None:
    """`github:OWNER/REPO`. None for another kind of source. Raises DeckError."""
    if not source.startswith(PREFIX):
        return None
    if repo := repo_name(source.removeprefix(PREFIX).removesuffix("/").removesuffix(".git")):
        return repo
    message = "This does not name a repository on GitHub."
    raise error("bad_repository", PREFIX, message, "Write it as github:OWNER/REPO.")


def host_from(environment: Mapping[str, str]) -> Host:
    """Either of GITHUB_SERVER_URL and GITHUB_API_URL implies the other. Raises DeckError."""
    server = _setting(environment, "GITHUB_SERVER_URL")
    api = _setting(environment, "GITHUB_API_URL")
    if not server:
        hosted = api.removeprefix("https://api.")
        server = f"https://{hosted}" if _HOSTED.fullmatch(hosted) else api.removesuffix("/api/v3")
        server = server or "https://github.com"
    if not api:
        hosted = server.removeprefix("https://")
        api = f"https://api.{hosted}" if _HOSTED.fullmatch(hosted) else f"{server}/api/v3"
    return Host(server, api)


def _setting(environment: Mapping[str, str], variable: str) -> str:
    if not (value := environment.get(variable, "").strip()):
        return ""
    url = _split(value)
    # The value is never quoted, since it may hold a password.
    if url is None or url.scheme not in _PORTS or "@" in url.netloc or url.query or url.fragment:
        message = "This is not a plain https address."
    elif url.scheme == "http" and not _LOOPBACK.fullmatch(url.hostname or ""):
        message = "Over http, anyone on the way could read the token."
    else:
        netloc = url.netloc.lower().removesuffix(f":{_PORTS[url.scheme]}")
        return f"{url.scheme}://{netloc}{url.path.rstrip('/')}"
    advice = "Set it to an address such as https://github.example.com, or unset it."
    raise error("bad_github_url", variable, message, advice)


def _split(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text)
        _odd_port(url)
    except ValueError:
        return None
    return url if url.hostname and re.fullmatch(r"[!-\[\]-~]+", text) else None


def _odd_port(url: SplitResult) -> int | None:
    return None if url.port == _PORTS.get(url.scheme) else url.port
