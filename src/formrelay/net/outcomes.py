"""How an exchange with a server ended, and in plain words why it got no reply.

The words go to logs. The text of a library's exception can hold a URL or a header, so it is never passed on.
"""

import errno
import os
import ssl

from msgspec import Struct

MOST_READ = 64 * 1024
MOST_KEPT = 4 * 1024


class Outcome(Struct, frozen=True):
    status: int | None = None  # of HTTP, or the last reply code of another protocol
    error: str | None = None  # in plain words. It holds no secret, path or query
    response: str | None = None  # the first 4 KiB of the reply
    retry_after: str | None = None  # HTTP's header, as it came
    forbidden: bool = False  # the address rule refused the connection
    unanswered: bool = False  # no reply came from the server itself, so it may still be working on the request
    content: bytes = b""  # see `HttpRequest.keeps_content`


class AttemptFailed(Exception):
    """A failure whose message is safe to show and to log."""


class AddressForbidden(AttemptFailed):
    pass


def failure(error: Exception, timeout: float) -> Outcome:
    unanswered = isinstance(error, TimeoutError | EOFError | ConnectionResetError | BrokenPipeError)
    return Outcome(
        error=_in_words(error, timeout), forbidden=isinstance(error, AddressForbidden), unanswered=unanswered
    )


def _in_words(error: Exception, timeout: float) -> str:
    match error:
        case AttemptFailed():
            return str(error)
        case TimeoutError():
            return f"Timed out: the receiver gave no whole answer within {timeout:g} s."
        case ssl.SSLCertVerificationError():
            return (
                f"The receiver's TLS certificate was refused: {error.verify_message.rstrip('.')}. "
                "The receiver must fix it or, for a private CA, the operator can add that CA."
            )
        case ssl.SSLError():
            reason = (getattr(error, "reason", None) or "no reason given").replace("_", " ").lower()
            return f"TLS failed ({reason}). Check that the receiver speaks TLS 1.2 or later on this port."
        case OSError() if error.errno and error.errno not in (errno.ECONNRESET, errno.EPIPE):
            return f"The connection failed: {os.strerror(error.errno).lower()}."
        case OSError() | EOFError():
            return "The receiver closed the connection without an answer."
    return f"The request could not be sent ({type(error).__name__})."


def kept_text(text: str) -> str:
    """The start of a reply, as any database can store it: no NUL, no lone surrogate, no half of a character."""
    return text.replace("\0", "\ufffd").encode(errors="replace")[:MOST_KEPT].decode(errors="ignore")
