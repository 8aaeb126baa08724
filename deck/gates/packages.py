"""Gives `setup` the user's package index settings, without credentials, and a download cache."""

import configparser
import contextlib
import os
import re
import tomllib
from pathlib import Path
from typing import NamedTuple

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CONNECTION = (
    *_PROXIES,
    *map(str.upper, _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "NIX_SSL_CERT_FILE", "CARGO_HTTP_CAINFO"),
)
_SOURCES = ("index-url", "extra-index-url", "find-links", "no-index")
_PIP = (*_SOURCES, "trusted-host", "cert", "proxy", "timeout", "default-timeout", "retries")
_UV = (
    *_SOURCES,
    *("index", "default-index", "index-strategy", "insecure-host", "http-timeout"),
    *("native-tls", "system-certs", "python-install-mirror"),
)
_OTHERS = ("COREPACK_NPM_REGISTRY", "COREPACK_INTEGRITY_KEYS", "GOPROXY", "GOSUMDB")
_NPM = re.compile(r"(@[\w.-]+:)?registry|cafile|strict-ssl|(https-|no)?proxy")
_MALFORMED_TOML = (ValueError, KeyError, TypeError, AttributeError)

_FOLDERS = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "pnpm_config_store_dir": "pnpm",
    "POETRY_CACHE_DIR": "poetry",
    "PDM_CACHE_DIR": "pdm",
}


class IndexSettings(NamedTuple):
    """The variables and `.npmrc` text for a command that may use the network."""

    env: dict[str, str]
    npmrc: str = ""

    @property
    def files(self) -> list[Path]:
        """The certificates and folders of packages that the settings name."""
        text = " ".join([*self.env.values(), self.npmrc]).replace("file://", "")
        paths = [value for value in self.env.values() if value.startswith("/")]
        return [Path(name) for name in (*paths, *re.findall(r"(?<![^\s,=])/[^\s,]+", text))]


def connection() -> IndexSettings:
    """Return the user's proxy and certificate settings."""
    return IndexSettings(_without_credentials(_inherited(*_CONNECTION)))


def package_indexes() -> IndexSettings:
    """Return the `connection` settings, and the indexes that pip, uv and npm use."""
    env = {**_pip_files(), **_uv_files(), **_index_variables()}
    npm = _without_credentials(_npm_settings())
    return IndexSettings(
        _without_credentials(env), "".join(f"{key}={value}\n" for key, value in npm.items())
    )


def caller_variables() -> dict[str, str]:
    """Return the variables that this module reads, without credentials, for a queued job."""
    npm = _npm_variables()
    settings = {f"npm_config_{key}": npm[key] for key in npm if _NPM.fullmatch(key)}
    paths = _inherited("PIP_CONFIG_FILE", "UV_CONFIG_FILE")
    paths |= {"npm_config_userconfig": npm["userconfig"]} if "userconfig" in npm else {}
    return _without_credentials(_index_variables() | settings) | paths


def _index_variables() -> dict[str, str]:
    names = [_variable("PIP", key) for key in _PIP] + [_variable("UV", key) for key in _UV]
    return _inherited(*_CONNECTION, *_OTHERS, *names)


def _without_credentials(settings: dict[str, str]) -> dict[str, str]:
    """Remove the `user:password@` and the query from every address."""
    secret = re.compile(r"(?:(?<=://)|^(?!/))[^/\s]*@|\?[^\s,]*")
    return {name: secret.sub("", value) for name, value in settings.items()}


def _inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _variable(tool: str, key: str) -> str:
    return f"{tool}_{key.upper().replace('-', '_')}"


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _text(path: Path | str) -> str:
    try:
        return Path(path).read_text().replace("\0", "") if os.path.isfile(path) else ""
    except (OSError, ValueError):  # Setup then runs without these settings, and must still pass.
        return ""


def _pip_files() -> dict[str, str]:
    named = os.environ.get("PIP_CONFIG_FILE", "")
    user = (Path.home() / ".pip/pip.conf", _config_home() / "pip/pip.conf")
    variables = {}
    for path in ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", *user, named):
        parser = configparser.RawConfigParser()
        with contextlib.suppress(configparser.Error):  # Setup must then pass without this file.
            parser.read_string(_text(path))
            for section in filter(parser.has_section, ("global", "install")):
                for key, value in parser.items(section):
                    if key.replace("_", "-") in _PIP:
                        variables[_variable("PIP", key)] = " ".join(value.split())
    return {} if named == os.devnull else variables


def _uv_files() -> dict[str, str]:
    variables = {}
    named = os.environ.get("UV_CONFIG_FILE", "")
    for path in ("/etc/uv/uv.toml", _config_home() / "uv/uv.toml", named):
        with contextlib.suppress(*_MALFORMED_TOML):  # Setup must then pass without this file.
            settings = tomllib.loads(_text(path))
            for index in settings.pop("index", ()):
                if not index.get("explicit"):
                    key = "default-index" if index.get("default") else "index"
                    settings.setdefault(key, []).append(index["url"])
            for key in settings.keys() & _UV:
                values = settings[key] if isinstance(settings[key], list) else [settings[key]]
                words = [str(each).lower() if isinstance(each, bool) else each for each in values]
                variables[_variable("UV", key)] = ("," if key == "find-links" else " ").join(words)
    return variables


def _npm_variables() -> dict[str, str]:
    return {
        name.lower().removeprefix("npm_config_").replace("_", "-"): value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_")
    }


def _npm_settings() -> dict[str, str]:
    inherited = _npm_variables()
    lines = _text(inherited.get("userconfig") or Path.home() / ".npmrc").splitlines()
    written = {key.strip(): value.strip() for key, _, value in (x.partition("=") for x in lines)}
    return {key: value for key, value in (written | inherited).items() if _NPM.fullmatch(key)}


def cache_variables(folder: Path) -> dict[str, str]:
    """Return the variables that point package managers at a cache in `folder`."""
    return {name: str(folder / part) for name, part in _FOLDERS.items()}
