"""Uploads files by FTP, and keeps the connection for the next upload."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from formrelay.destinations.types.ftp.connection import Account, FtpConnection, Refused, Reply
from formrelay.net.dialer import Dialer
from formrelay.net.outcomes import AttemptFailed, Outcome, failure, kept_text

PORT = 21

_PROBE_SECONDS = 3
# Control characters could end a command. Surrogates stand for bytes that are not UTF-8.
_UNSENDABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_NAME_NOT_ALLOWED = 553
_RENAMING = "to rename the file. For an account that may only upload, set rename to false"


class FtpFile(Struct, frozen=True):
    name: str
    content: Callable[[], AsyncIterator[bytes]]


class FtpRequest(Struct, frozen=True):
    url: str  # its path is the folder, from where the account signs in; `//in` starts at the server's root
    username: str | None
    password: str | None
    files: Sequence[FtpFile]  # uploaded in this order
    timeout: float  # seconds for the whole attempt
    rename: bool  # upload as `.<name>.part`, then rename
    remove: bool  # delete the files again, as a test does
    make_folder: bool = False  # for a folder with placeholders. Elsewhere a missing folder is a mistake to report


class FtpClient:
    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._kept: FtpConnection | None = None  # None while it is in use

    async def send(self, request: FtpRequest) -> Outcome:
        connection = None
        try:
            account, folder = _account_and_folder(request)
            if fault := _unsendable(account, folder, request):
                # As a server would answer, so that the delivery fails at once and does not block its queue for a day.
                return Outcome(_NAME_NOT_ALLOWED, error=f"Nothing was sent: {fault}.")
            async with asyncio.timeout(request.timeout):
                connection = await self._take_kept(request, account) or await FtpConnection.open(self._dialer, account)
                reply = await _deliver(connection, folder, request)
            self.close()
            self._kept, connection = connection, None
            return Outcome(reply.code, response=kept_text(reply.text))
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


def _unsendable(account: Account, folder: str, request: FtpRequest) -> str | None:
    if _UNSENDABLE.search(account.username + account.password):
        return "the user name or password holds a control character"
    if _UNSENDABLE.search(folder):
        return "the URL's folder holds a control character or is not UTF-8"
    for file in request.files:
        if _UNSENDABLE.search(file.name) or "/" in file.name or "\\" in file.name or file.name in ("", ".", ".."):
            return "a file's name is empty, or holds a slash or a control character"
    return None


async def _deliver(connection: FtpConnection, folder: str, request: FtpRequest) -> Reply:
    if request.make_folder:
        for slash in re.finditer(r"(?<=[^/])/", folder):
            await connection.ask(f"MKD {folder[: slash.start()]}")  # refused where it is there already
    reply = Reply(200, "")
    for file in request.files:
        path = folder + file.name
        part = f"{folder}.{file.name}.part"
        async with aclosing(_content(file)) as content:
            reply = await connection.upload(part if request.rename else path, content)
        if request.rename:
            await _rename(connection, part, path)
        if request.remove and (removal := await connection.ask(f"DELE {path}")).code >= 300:
            # Deliveries to an account that may only upload will work, so its test passes.
            reply = Reply(reply.code, f"{reply.text}\nThe file could not be deleted again: {removal.text}")
    return reply


async def _rename(connection: FtpConnection, part: str, path: str) -> None:
    await connection.require(f"RNFR {part}", _RENAMING, 3)
    reply = await connection.ask(f"RNTO {path}")
    if reply.code // 100 == 2:
        return
    # Some servers do not rename onto a file that is there, as it is on a repeat.
    if reply.code < 500 or (await connection.ask(f"DELE {path}")).code // 100 != 2:
        raise Refused(reply, _RENAMING)
    await connection.require(f"RNFR {part}", _RENAMING, 3)
    await connection.require(f"RNTO {path}", _RENAMING)


async def _content(file: FtpFile) -> AsyncGenerator[bytes, None]:
    """A file's bytes, with its faults told apart from the connection's."""
    try:
        async for chunk in file.content():
            yield chunk
    except Exception as error:
        raise AttemptFailed(f"A file could not be read from formrelay's storage ({type(error).__name__}).") from error
