"""A real sshd on a loopback port, with keys and settings of its own."""

import contextlib
import getpass
import os
import shlex
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.world import Key, eventually, needs, unavailable

HOST = "forge.test"  # an alias that only this server's client settings know

_SERVER = """\
ListenAddress 127.0.0.1:{port}
HostKey "{folder}/host"
AuthorizedKeysFile "{folder}/client.pub"
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
DisableForwarding yes
KexAlgorithms curve25519-sha256
SetEnv "HOME={folder}" GIT_CONFIG_NOSYSTEM=1
"""
_CLIENT = """\
Host *
    HostName 127.0.0.1
    Port {port}
    HostKeyAlias {host}
    IdentityFile "{folder}/client"
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile "{folder}/known_hosts"
    GlobalKnownHostsFile /dev/null
    BatchMode yes
"""


@dataclass
class Sshd:
    process: subprocess.Popen
    config: Path  # for `ssh -F`

    @property
    def command(self):
        """For GIT_SSH_COMMAND. Whatever host it is given, it reaches only this server."""
        return shlex.join(["ssh", "-F", str(self.config)])

    def address(self, path):
        return f"{getpass.getuser()}@{HOST}:{path}"

    def stop(self):
        self.process.terminate()
        self.process.wait()


@contextlib.contextmanager
def running_sshd(folder):
    """Lets the current user in, with `folder` as their home."""
    program = needs("sshd")
    folder.mkdir()
    host, _ = Key.create(folder / "host"), Key.create(folder / "client")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        values = {"port": spare.getsockname()[1], "folder": folder, "host": HOST}
    (folder / "sshd_config").write_text(_SERVER.format(**values))
    (folder / "ssh_config").write_text(_CLIENT.format(**values))
    (folder / "known_hosts").write_text(f"{HOST} {host.public}\n")
    log = folder / "log"
    with log.open("wb") as errors:
        argv = [program, "-D", "-e", "-f", folder / "sshd_config"]
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=errors)
    server = Sshd(process, folder / "ssh_config")
    try:
        eventually(lambda: "listening" in log.read_text() or process.poll() is not None)
        said = log.read_text().strip()
        if os.geteuid() == 0 and "privilege separation" in said.lower():
            unavailable(f"sshd cannot start as root here: {said}")
        assert process.poll() is None, said
        yield server
    finally:
        server.stop()
