"""Why an attempt got no status, in plain words.

The words go to logs. The text of a library's exception can hold a URL or a header, so it is never passed on.
"""

import errno
import os
import ssl

from formrelay.destinations.retries import Outcome

MOST_READ = 64 * 1024
MOST_KEPT = 4 * 1024


class AttemptFailed(Exception):
    """Its message is fit for a log."""


class AddressForbidden(AttemptFailed):
    pass


def failure(error: Exception, timeout: float, *, ftp: bool = False) -> Outcome:
    return Outcome(error=_in_words(error, timeout), ftp=ftp, forbidden=isinstance(error, AddressForbidden))


def _in_words(error: Exception, timeout: float) -> str:
    match error:
        case AttemptFailed():
            return str(error)
        case TimeoutError():
            return f"Timed out: the receiver gave no whole answer within {timeout:g} s."
        case ssl.SSLCertVerificationError():
            return (
                f"The receiver's TLS certificate was refused: {error.verify_message.rstrip('.')}. "
                "The receiver must mend it or, for a private CA, the operator can add that CA."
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
