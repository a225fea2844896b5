"""A signed-in SFTP connection, which uses nothing of this machine's own SSH set-up."""

import asyncio
import logging
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

import asyncssh

from formrelay.base.errors import BadContent
from formrelay.destinations.files.transfer import Content, Folder, Refusal, SubmissionFault, part_path
from formrelay.net.dialer import Dialer
from formrelay.net.outcomes import kept_text

asyncssh.set_log_level(logging.WARNING)  # below that it logs names and paths, which can hold answers

# In OpenSSH's order, so that the recorded key is the one that `ssh` shows.
_HOST_KEY_ALGORITHMS = (
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "rsa-sha2-512",
    "rsa-sha2-256",
    "ssh-rsa",
)
_BROKEN = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection)
_MISSING = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory)
_BAD_NAME = (
    asyncssh.SFTPBadMessage,
    asyncssh.SFTPInvalidFilename,
)  # the first is OpenSSH's for a name that is too long
_RENAMING = "to rename the file. For an account that may only upload, set rename to false"


class Account(NamedTuple):
    host: str
    port: int
    username: str
    password: str | None
    private_key: str | None


def read_private_key(text: str) -> asyncssh.SSHKey:
    try:
        # Checking an RSA key takes long, and a faulty one only fails to sign in.
        lines = "".join(f"{line.strip()}\n" for line in text.splitlines())
        return asyncssh.import_private_key(lines.encode(), unsafe_skip_rsa_key_validation=True)
    except ValueError as error:
        if "passphrase" in str(error).lower():
            raise BadContent("auth.private_key: it has a passphrase. Give a key that has none.") from None
        raise BadContent(
            "auth.private_key: it is not a private key in the format of OpenSSH or PEM. Give the whole file, from "
            '"-----BEGIN" on, with its line breaks. The file that ends in .pub is the public key, for the server.'
        ) from None


class _HostKeyCheck(asyncssh.SSHClient):
    def __init__(self, expected: str | None) -> None:
        self.offered: list[asyncssh.SSHKey] = []
        self._expected = expected

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.offered.append(key)
        self._expected = self._expected or key.get_fingerprint()  # a long connection exchanges keys again
        return key.get_fingerprint() == self._expected


class SftpConnection:
    def __init__(
        self, account: Account, host_key: str, ssh: asyncssh.SSHClientConnection, sftp: asyncssh.SFTPClient
    ) -> None:
        self.host_key = host_key
        self._account = account
        self._ssh = ssh
        self._sftp = sftp
        self._found: dict[str, str] = {}  # the server's path for a URL's

    @classmethod
    async def open(
        cls, dialer: Dialer, account: Account, expected: str | None, trusted: Callable[[str], Awaitable[str]]
    ) -> Self:
        """`trusted` is told the fingerprint of a server that has proved its key, and gives the one that holds."""
        check = _HostKeyCheck(expected)
        try:
            ssh = await _connect(dialer, account, check)
        except asyncssh.PermissionDenied:
            await trusted(check.offered[-1].get_fingerprint())
            secret = "password" if account.private_key is None else "private_key"
            raise Refusal(f"The SFTP server refused the sign-in. Check auth.username and auth.{secret}.") from None
        try:
            host_key = check.offered[-1].get_fingerprint()
            if host_key != await trusted(host_key):
                raise _other_host_key(check)
            with _refused_as("to start SFTP"):
                return cls(account, host_key, ssh, await ssh.start_sftp_client())
        except BaseException:
            ssh.abort()
            raise

    def serves(self, account: Account) -> bool:
        return account == self._account and not self._ssh.is_closed()

    async def close(self) -> None:
        self._ssh.abort()
        await self._ssh.wait_closed()

    async def folder(self, existing: str, to_make: str, *, renames: bool) -> "SftpFolder":
        """The folder of a URL's path, in two parts: what must be there, and what has placeholders."""
        if existing not in self._found:
            with _refused_as("to look for the URL's folder"):
                self._found[existing] = await self._find(existing)
        path = self._found[existing]
        for level in filter(None, to_make.split("/")):
            await SftpFolder(self._sftp, path, renames).make_folder(level)
            path = posixpath.join(path, level)
        return SftpFolder(self._sftp, path, renames)

    async def _find(self, path: str) -> str:
        """Some SFTP programs count a URL's path from where the account signs in, and others from the server's root."""
        if path.startswith("//"):
            readings = [path[1:]]
        elif path == "/" or f"{path}/".startswith("/~/"):
            readings = [f".{path.removeprefix('/~')}"]
        else:
            readings = [f".{path}", path]
        there = [each for each in readings if not await _is_missing(self._sftp, each)]
        if not there:
            raise Refusal("The URL's folder is not on the SFTP server. Make it, or correct the URL.")
        if len(there) > 1 and len({await self._sftp.realpath(each) for each in there}) > 1:
            raise Refusal(
                "The URL's path fits two folders on the SFTP server. Start it with /~/ for the one below where the "
                "account signs in, or with // for the one below the server's root."
            )
        return there[0].removeprefix("./")


async def _connect(dialer: Dialer, account: Account, check: _HostKeyCheck) -> asyncssh.SSHClientConnection:
    """A server has several kinds of key and shows one at a time, so each is asked for until one is the expected."""
    keys = [await asyncio.to_thread(read_private_key, account.private_key)] if account.private_key else None
    algorithms = list(_HOST_KEY_ALGORITHMS)
    while algorithms:
        connected = await dialer.dial("sftp", account.host, account.port)
        try:
            return await asyncssh.connect(
                account.host,
                account.port,
                sock=connected,
                client_factory=lambda: check,
                username=account.username,
                password=account.password,
                client_keys=keys,
                preferred_auth="publickey" if keys else "password,keyboard-interactive",
                server_host_key_algs=algorithms,
                # The library's first choices take several times as long, on the event loop.
                encryption_algs="^aes256-gcm@openssh.com",
                compression_algs="^none",
                login_timeout=0,
                # Each of these would otherwise be read from ~/.ssh or from the environment.
                config=None,
                known_hosts=([], [], []),
                agent_path=None,
                x509_trusted_certs=None,
                x509_trusted_cert_paths=[],
                gss_host=None,
            )
        except asyncssh.HostKeyNotVerifiable:
            shown = check.offered[-1].sig_algorithms if check.offered else ()
            others = [each for each in algorithms if each.encode() not in shown]
            algorithms = others if others != algorithms else []
        except asyncssh.PermissionDenied:
            raise
        except (asyncssh.Error, OSError) as error:
            if check.offered and algorithms != list(_HOST_KEY_ALGORITHMS):  # it has no further kind of key
                break
            if isinstance(error, OSError):
                raise
            words = "No SSH connection was made. Check the URL's host and port."
            raise Refusal(words, kept_text(error.reason)) from None
    raise _other_host_key(check)


def _other_host_key(check: _HostKeyCheck) -> Refusal:
    offered = check.offered[0].get_fingerprint() if check.offered else "of a kind that is not known"
    return Refusal(
        f"The SFTP server's key is not the one in host_key, so it was refused. Its key is {offered}. "
        "If the server's operator confirms that, put it in host_key."
    )


class SftpFolder(Folder):
    def __init__(self, sftp: asyncssh.SFTPClient, path: str, renames: bool) -> None:
        self.renames = renames
        self.remark: str | None = None  # what the owner should know of an attempt that succeeded
        self._sftp = sftp
        self._path = path

    async def upload(self, path: str, content: Content) -> None:
        whole = posixpath.join(self._path, path)
        try:
            with _refused_as("the upload. Check the account's rights in the folder, and the server's free space"):
                await self._write(part_path(whole) if self.renames else whole, content.read())
            if self.renames:
                with _refused_as(_RENAMING):
                    await self._rename(part_path(whole), whole)
        except Refusal as refusal:
            if await self._is_blocked(path):
                words = "Something else on the SFTP server has the name of this submission's file or folder."
                raise SubmissionFault(words, refusal.response) from None
            raise

    async def remove(self, path: str) -> None:
        whole = posixpath.join(self._path, path)
        with _refused_as("to delete a file"), suppress(*_MISSING, *_BAD_NAME):
            try:
                await self._sftp.remove(whole)
            except (asyncssh.SFTPFailure, asyncssh.SFTPPermissionDenied):
                if not await self._sftp.isdir(whole):  # a folder of that name is not formrelay's
                    raise

    async def remove_test_file(self, path: str) -> None:
        try:
            await self.remove(path)
        except Refusal as refusal:  # deliveries to an account that may only upload will work, so its test passes
            self.remark = f"The file could not be deleted again: {refusal.response}"

    async def make_folder(self, path: str) -> bool:
        return await _succeeds(self._sftp.mkdir(posixpath.join(self._path, path)))

    async def remove_folder(self, path: str) -> bool:
        return await _succeeds(self._sftp.rmdir(posixpath.join(self._path, path)))

    async def _write(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        # Not `async with`, which would wait for a silent server to close the file after the deadline has passed.
        file = await self._sftp.open(path, "wb")
        async for chunk in chunks:
            await file.write(chunk)
        with suppress(asyncssh.SFTPOpUnsupported):
            await file.fsync()
        await file.close()

    async def _rename(self, part: str, path: str) -> None:
        try:
            await self._sftp.posix_rename(part, path)
        except asyncssh.SFTPOpUnsupported:  # the plain rename refuses to replace a file
            await _succeeds(self._sftp.remove(path))
            await self._sftp.rename(part, path)

    async def _is_blocked(self, path: str) -> bool:
        """Whether a folder is where a file must go, or a file where one of its folders must."""
        with suppress(asyncssh.Error):
            if await self._sftp.isdir(posixpath.join(self._path, path)):
                return True
            while path := posixpath.dirname(path):
                if await self._sftp.isfile(posixpath.join(self._path, path)):
                    return True
        return False


async def _is_missing(sftp: asyncssh.SFTPClient, path: str) -> bool:
    try:
        await sftp.stat(path)
    except asyncssh.SFTPError as error:
        if isinstance(error, _BROKEN):
            raise
        return True
    return False


async def _succeeds(step: Awaitable[None]) -> bool:
    with _refused_as("a step"):
        try:
            await step
        except asyncssh.SFTPError as error:
            if isinstance(error, _BROKEN):
                raise
            return False
    return True


@contextmanager
def _refused_as(step: str) -> Iterator[None]:
    try:
        yield
    except (*_BROKEN, asyncssh.DisconnectError):
        raise EOFError from None
    except _BAD_NAME as error:
        raise SubmissionFault(
            "The SFTP server refused the name of a file or folder.", kept_text(error.reason)
        ) from None
    except asyncssh.Error as error:
        raise Refusal(f"The SFTP server refused {step}.", kept_text(error.reason)) from None
