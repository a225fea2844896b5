"""FTP and FTPS. `client` and `connection` speak the protocol."""

from typing import ClassVar

from formrelay.destinations.files.file_type import FileSession, FileType
from formrelay.destinations.files.settings import RenamingSettings
from formrelay.destinations.files.transfer import Transfer
from formrelay.destinations.interface import Message, Resources, StartingPoint
from formrelay.destinations.retries import RETRY_FOR_A_DAY, Result
from formrelay.destinations.settings import PASSWORD, PasswordSecrets
from formrelay.destinations.types.ftp.client import PORT, FtpClient, FtpRequest
from formrelay.net.outcomes import Outcome


class Ftp(FileType[RenamingSettings, PasswordSecrets]):
    name = "ftp"
    title = "FTP"
    summary = "Uploads the answers as files to an FTP server."
    ports: ClassVar = {"ftps": (PORT,), "ftp": (PORT,)}
    schedule = RETRY_FOR_A_DAY
    success = "a 2xx reply"
    auth_methods = (PASSWORD,)
    also_accepts = ("headers",)
    starting_points = (
        StartingPoint(
            "ftp",
            "An FTP folder",
            "folder",
            {"url": "ftps://files.example.org/forms", "mirror": True},
            "Give the server, a folder that is there, and a username and password.",
        ),
    )
    settings_struct = RenamingSettings
    secrets_struct = PasswordSecrets

    def account(self, secrets: PasswordSecrets) -> str | None:
        return secrets.username

    def receivers_of(self, secret: str, settings: RenamingSettings, secrets: PasswordSecrets) -> tuple[str | None, ...]:
        return ()  # a server that has moved keeps its password

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(FileSession[RenamingSettings, PasswordSecrets]):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources, TYPE)
        self._client = FtpClient(resources.network.dialer)

    async def attempt(self, message: Message[RenamingSettings, PasswordSecrets], transfer: Transfer) -> Result:
        settings = message.settings
        request = FtpRequest(
            TYPE.folder_url(message),
            message.secrets.username,
            message.secrets.password,
            transfer,
            settings.timeout,
            rename=settings.rename,
            make_folder="{" in settings.url,
            while_progressing=settings.mirror,
        )
        return _result(await self._client.send(request))

    async def close(self) -> None:
        self._client.close()


def _result(outcome: Outcome) -> Result:
    if outcome.status is None and outcome.error:
        return Result.of("permanent" if outcome.forbidden else "retry", outcome)
    status = outcome.status or 200  # a mirror had nothing to remove
    return Result.of("delivered" if status < 300 else "retry" if status < 500 else "permanent", outcome)


TYPE = Ftp()
