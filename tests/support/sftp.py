"""Real SFTP servers on loopback: Debian's OpenSSH with a set-up of its own, and asyncssh's for passwords."""

import getpass
import os
import subprocess
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import asyncssh
import pytest

from tests.support.ports import free_port

SSHD = Path("/usr/sbin/sshd")
HOST_KEY_KINDS = ("ssh-ed25519", "ecdsa-sha2-nistp256")


class OpenSsh:
    """Serves `folder` inside a `with`, to the user who runs the tests, with the new key in `auth`."""

    def __init__(self, home):
        self._home, self.folder = home, home / "files"
        self.folder.mkdir(parents=True)
        self.port = free_port()
        self.url = f"sftp://127.0.0.1:{self.port}/"
        key = asyncssh.generate_private_key("ssh-ed25519")
        self.auth = {"username": getpass.getuser(), "private_key": key.export_private_key().decode()}
        self._write("authorized_keys", key.export_public_key())
        self._make_host_keys()

    def __enter__(self):
        if not SSHD.exists():
            pytest.skip("Debian's openssh-server is not installed")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # as root it needs this empty folder, which its service would make
        self._start(read_only=False)
        return self

    def __exit__(self, *exception):
        self._process.terminate()
        self._process.wait()

    def restart(self, *, new_host_keys=False, read_only=False):
        self.__exit__()
        if new_host_keys:
            self._make_host_keys()
        self._start(read_only)

    def _make_host_keys(self):
        keys = [asyncssh.generate_private_key(kind) for kind in HOST_KEY_KINDS]
        self.fingerprints = [key.get_fingerprint() for key in keys]
        self._host_keys = [self._write(key.get_algorithm(), key.export_private_key()) for key in keys]

    def _start(self, read_only):
        sftp = f"internal-sftp -d {self.folder}{' -R' if read_only else ''}"
        lines = [
            *(f'HostKey "{path}"' for path in self._host_keys),
            f"ListenAddress 127.0.0.1:{self.port}",
            f'AuthorizedKeysFile "{self._home}/authorized_keys"',
            *(f"Subsystem sftp {sftp}", f"ForceCommand {sftp}", "DisableForwarding yes", "PermitUserRC no"),
            *("StrictModes no", "UsePAM no", "PidFile none", "MaxStartups 100"),
            *("PasswordAuthentication no", "KbdInteractiveAuthentication no"),
        ]
        if b"persourcepenalties" in SSHD.read_bytes():  # since OpenSSH 9.8
            lines.append("PerSourcePenalties no")
        command = [SSHD, "-D", "-e", "-f", self._write("config", "\n".join(lines).encode())]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.log = [self._process.stderr.readline()]
        assert "Server listening" in self.log[0], self.log
        threading.Thread(target=self._read_log, args=[self._process.stderr, self.log], daemon=True).start()

    def _read_log(self, stream, log):
        with stream:
            for line in stream:
                log.append(line)

    def _write(self, name, content):
        path = self._home / name
        path.write_bytes(content)
        path.chmod(0o600)
        return path


@asynccontextmanager
async def password_server(folder, password, sftp=asyncssh.SFTPServer):
    """Gives its port. OpenSSH takes only the passwords of the machine's own accounts."""

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, given):
            return given == password

    async with asyncssh.listen(
        "127.0.0.1",
        0,
        config=None,
        gss_host=None,
        server_factory=Server,
        server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
        sftp_factory=lambda channel: sftp(channel, chroot=bytes(folder)),
    ) as server:
        yield server.get_port()
