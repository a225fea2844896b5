"""Uploads files by FTP, and keeps the connection for the next upload."""

import asyncio
import re
from collections.abc import Collection
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from formrelay.destinations.files.transfer import Content, Folder, Transfer, part_path
from formrelay.destinations.types.ftp.connection import Account, FtpConnection, Refused, Reply
from formrelay.net.dialer import Dialer
from formrelay.net.outcomes import AttemptFailed, Outcome, failure, kept_text

PORT = 21

_PROBE_SECONDS = 3
# Control characters could end a command. Surrogates stand for bytes that are not UTF-8.
_UNSENDABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_UNAVAILABLE, _NAME_NOT_ALLOWED = 550, 553
_NO_RIGHT = re.compile(r"permission|privilege|denied|not allowed", re.IGNORECASE)
_MISSING = re.compile(r"no such|not found|not exist", re.IGNORECASE)
_RENAMING = "to rename the file. For an account that may only upload, set rename to false"


class FtpRequest(Struct, frozen=True):
    url: str  # its path is the folder, from where the account signs in; `//in` starts at the server's root
    username: str | None
    password: str | None
    transfer: Transfer
    timeout: float
    rename: bool  # upload as `.<name>.part`, then rename
    make_folder: bool = False  # for a folder with placeholders. Elsewhere a missing folder is a mistake to report
    while_progressing: bool = False  # the timeout counts from the last progress, and not for the whole attempt


class FtpClient:
    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._kept: FtpConnection | None = None  # None while it is in use

    async def send(self, request: FtpRequest) -> Outcome:
        connection = None
        try:
            account, path = _account_and_folder(request)
            if fault := _unsendable(account, path, request.transfer.paths):
                # As a server would answer, so that the delivery fails at once and does not block its queue for a day.
                return Outcome(_NAME_NOT_ALLOWED, error=f"Nothing was sent: {fault}.")
            async with (request.transfer.deadline if request.while_progressing else asyncio.timeout)(request.timeout):
                connection = await self._take_kept(request, account) or await FtpConnection.open(self._dialer, account)
                folder = _FtpFolder(connection, path, request.rename)
                if request.make_folder:
                    await folder.make()
                await request.transfer.run(folder)
            self.close()
            self._kept, connection = connection, None
            return Outcome(folder.reply.code, response=kept_text(folder.reply.text)) if folder.reply else Outcome()
        except Refused as refusal:
            code, text = refusal.reply
            if code < 400:  # an unexpected reply, which must not pass for success
                return Outcome(
                    error=f"The FTP server answered {code}, which was not expected.", response=kept_text(text)
                )
            return Outcome(code, error=f"The FTP server refused {refusal.step}.", response=kept_text(text))
        except Exception as error:
            return failure(error, request.timeout)
        finally:
            if connection:
                connection.quit()

    def close(self) -> None:
        if self._kept:
            self._kept.quit()
            self._kept = None

    async def _take_kept(self, request: FtpRequest, account: Account) -> FtpConnection | None:
        """The kept connection, if it is to this account and still answers."""
        connection, self._kept = self._kept, None
        if connection is None:
            return None
        usable = False
        try:
            if connection.account == account:
                async with asyncio.timeout(min(_PROBE_SECONDS, request.timeout / 3)):
                    usable = (await connection.ask("TYPE I")).code == 200  # not every account may say NOOP
        except (OSError, EOFError, RuntimeError, AttemptFailed):  # uvloop's RuntimeError is for a closed connection
            pass
        finally:
            if not usable:
                connection.quit()
        return connection if usable else None


def _account_and_folder(request: FtpRequest) -> tuple[Account, str]:
    """The account that a request signs in to, and its folder, which is empty or ends in a slash."""
    url = urlsplit(request.url)
    username = request.username or "anonymous"
    password = request.password or ("" if request.username else "formrelay@")
    account = Account(url.scheme, url.hostname or "", url.port or PORT, username, password)
    folder = unquote(url.path[1:], errors="surrogateescape")
    return account, folder and folder.rstrip("/") + "/"


def _unsendable(account: Account, folder: str, paths: Collection[str]) -> str | None:
    if _UNSENDABLE.search(account.username + account.password):
        return "the user name or password holds a control character"
    if _UNSENDABLE.search(folder):
        return "the URL's folder holds a control character or is not UTF-8"
    for path in paths:
        if _UNSENDABLE.search(path) or "\\" in path or {"", ".", ".."} & set(path.split("/")):
            return "a file's name is empty, leaves the folder, or holds a control character"
    return None


class _FtpFolder(Folder):
    def __init__(self, connection: FtpConnection, path: str, renames: bool) -> None:
        self.renames = renames
        self.reply: Reply | None = None  # to the last upload or removal
        self._connection = connection
        self._path = path

    async def make(self) -> None:
        for slash in re.finditer(r"(?<=[^/])/", self._path):
            await self._connection.ask(f"MKD {self._path[: slash.start()]}")  # refused where it is there already

    async def upload(self, path: str, content: Content) -> None:
        path = self._path + path
        self.reply = await self._connection.upload(part_path(path) if self.renames else path, content.read())
        if self.renames:
            await self._rename(part_path(path), path)

    async def remove(self, path: str) -> None:
        reply = await self._connection.ask(f"DELE {self._path}{path}")
        if reply.code // 100 == 2:
            self.reply = reply
        elif reply.code != _UNAVAILABLE or await self._is_kept_from_us(self._path + path, reply):
            raise Refused(reply, "to delete a file")

    async def remove_test_file(self, path: str) -> None:
        if (removal := await self._connection.ask(f"DELE {self._path}{path}")).code >= 300 and self.reply:
            # Deliveries to an account that may only upload will work, so its test passes.
            self.reply = Reply(
                self.reply.code, f"{self.reply.text}\nThe file could not be deleted again: {removal.text}"
            )

    async def make_folder(self, path: str) -> bool:
        return await self._try(f"MKD {self._path}{path}", "to make a folder")

    async def remove_folder(self, path: str) -> bool:
        return await self._try(f"RMD {self._path}{path}", "to remove a folder")

    async def _try(self, command: str, step: str) -> bool:
        reply = await self._connection.ask(command)
        if reply.code // 100 not in (2, 5):
            raise Refused(reply, step)
        return reply.code // 100 == 2

    async def _is_kept_from_us(self, path: str, refusal: Reply) -> bool:
        """FTP has one code for a file that is missing and for one that may not be deleted."""
        if (await self._connection.ask(f"SIZE {path}")).code // 100 == 2:
            return True
        return bool(_NO_RIGHT.search(refusal.text) and not _MISSING.search(refusal.text))

    async def _rename(self, part: str, path: str) -> None:
        connection = self._connection
        await connection.require(f"RNFR {part}", _RENAMING, 3)
        reply = await connection.ask(f"RNTO {path}")
        if reply.code // 100 == 2:
            return
        # Some servers do not rename onto a file that is there, as it is on a repeat.
        if reply.code < 500 or (await connection.ask(f"DELE {path}")).code // 100 != 2:
            raise Refused(reply, _RENAMING)
        await connection.require(f"RNFR {part}", _RENAMING, 3)
        await connection.require(f"RNTO {path}", _RENAMING)
