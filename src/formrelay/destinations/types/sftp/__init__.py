"""SFTP. `connection` speaks the protocol, and is imported only when it is needed, since its library is an extra."""

import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, ClassVar
from urllib.parse import unquote, urlsplit

from formrelay.base.errors import BadContent
from formrelay.destinations.files.file_type import FileSession, FileType
from formrelay.destinations.files.settings import RenamingSettings
from formrelay.destinations.files.transfer import Refusal, Transfer, failed
from formrelay.destinations.interface import HIDDEN, Message, Resources, StartingPoint
from formrelay.destinations.retries import RETRY_WITHOUT_END, Result
from formrelay.destinations.settings import PASSWORD, SIGN_IN, AuthMethod, Lines, PasswordSecrets, Setting

if TYPE_CHECKING:
    from formrelay.destinations.types.sftp.connection import SftpConnection

_PORT = 22
_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}(?![A-Za-z0-9+/])")  # also within a line of `ssh-keygen -l`
_NOT_INSTALLED = "SFTP needs a library that this server lacks. Its operator must install formrelay[sftp]."


class SftpSettings(RenamingSettings, frozen=True, kw_only=True):
    host_key: Annotated[
        str | None,
        Setting(
            "Host key",
            "The server's fingerprint, which starts with SHA256:. If there is none, the first connection records it.",
            SIGN_IN,
            unit="fingerprint",
            if_blank="Recorded at the first connection",
            in_copy=False,
            of_host=True,
        ),
    ] = None


class SftpSecrets(PasswordSecrets, frozen=True, kw_only=True):
    password: Annotated[str | None, Setting("Password", "The password to sign in with.", SIGN_IN, of_host=True)] = None
    private_key: Annotated[
        Lines | None, Setting("Private key", "The private key to sign in with. It must have no passphrase.", SIGN_IN)
    ] = None


_Message = Message[SftpSettings, SftpSecrets]


class Sftp(FileType[SftpSettings, SftpSecrets]):
    name = "sftp"
    title = "SFTP"
    summary = "Uploads the answers as files to a server that has SSH."
    ports: ClassVar = {"sftp": (_PORT,)}
    schedule = RETRY_WITHOUT_END
    success = "a file to be uploaded"
    auth_methods = (PASSWORD, AuthMethod("key", "A username and private key", ("username", "private_key")))
    starting_points = (
        StartingPoint(
            "sftp",
            "An SFTP folder",
            "folder",
            {"url": "sftp://files.example.org/forms", "mirror": True},
            "Give the server, a folder that is there, and a username with its password or private key.",
        ),
    )
    settings_struct = SftpSettings
    secrets_struct = SftpSecrets

    def account(self, secrets: SftpSecrets) -> str | None:
        return secrets.username

    def receivers_of(self, secret: str, settings: SftpSettings, secrets: SftpSecrets) -> tuple[str | None, ...]:
        """A private key only signs, so no host ever gets it."""
        return () if secret == "private_key" else super().receivers_of(secret, settings, secrets)

    def check(self, settings: SftpSettings, secrets: SftpSecrets) -> None:
        super().check(settings, secrets)
        if find_spec("asyncssh") is None:  # here and not in `check_available`, since the key is read with it
            raise BadContent(_NOT_INSTALLED)
        if not secrets.username:
            raise BadContent("auth: give a username, with a password or a private key.")
        if settings.host_key is not None and not _FINGERPRINT.search(settings.host_key):
            raise BadContent(
                "host_key: it is not a fingerprint. Write SHA256: and 43 characters, as ssh-keygen -l shows them."
            )
        if secrets.private_key not in (None, HIDDEN):  # a draft's preview is given no secret
            from formrelay.destinations.types.sftp.connection import read_private_key

            read_private_key(secrets.private_key)

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(FileSession[SftpSettings, SftpSecrets]):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources, TYPE)
        self._kept: SftpConnection | None = None

    async def attempt(self, message: _Message, transfer: Transfer) -> Result:
        settings = message.settings
        path = unquote(urlsplit(TYPE.folder_url(message)).path)
        typed = unquote(urlsplit(settings.url).path)
        existing = typed[: typed.index("{")].rpartition("/")[0] + "/" if "{" in urlsplit(settings.url).path else path
        try:
            async with transfer.deadline(settings.timeout):
                connection = await self._connection(message)
                folder = await connection.folder(existing, path.removeprefix(existing), renames=settings.rename)
                await transfer.run(folder)
        except Exception as error:
            await self.close()
            return failed(error, settings.timeout)
        return Result("delivered", response=folder.remark)

    async def close(self) -> None:
        kept, self._kept = self._kept, None
        if kept:
            await kept.close()

    async def _connection(self, message: _Message) -> "SftpConnection":
        if find_spec("asyncssh") is None:
            raise Refusal(_NOT_INSTALLED)
        from formrelay.destinations.types.sftp.connection import Account, SftpConnection

        settings, secrets, url = message.settings, message.secrets, urlsplit(TYPE.folder_url(message))
        account = Account(
            url.hostname or "", url.port or _PORT, secrets.username or "", secrets.password, secrets.private_key
        )

        async def trusted(offered: str) -> str:
            known = settings.host_key or await self.resources.memory.learn(
                message.destination_id, settings, "host_key", offered
            )
            return _fingerprint(known)

        if self._kept and self._kept.serves(account) and self._kept.host_key == await trusted(self._kept.host_key):
            return self._kept
        await self.close()
        expected = settings.host_key and _fingerprint(settings.host_key)
        self._kept = await SftpConnection.open(self.resources.network.dialer, account, expected, trusted)
        return self._kept


def _fingerprint(setting: str) -> str:
    found: str = _FINGERPRINT.findall(setting)[0]
    return found


TYPE = Sftp()
