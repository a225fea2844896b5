"""Says whom a failure concerns, what caused it, and how to fix it.

An error is logged and outlives an erasure. So it never repeats words of the database that may quote an answer.
"""

import re

import psycopg

from formrelay.destinations.retries import Result
from formrelay.net.outcomes import AttemptFailed, failure, kept_text

Failure = (psycopg.Error, OSError, AttemptFailed)
"""All that the receiver can cause. `TimeoutError` is an `OSError`."""


class NotOurs(AttemptFailed):
    """A table belongs to somebody else."""


# The classes of SQLSTATE that would hit every delivery alike. Any other comes from a constraint or a trigger.
_GENERAL = ("08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "55", "57", "58", "72", "F0", "XX")
_TYPE_CHANGED = "Give the column back the type that the table of columns names."
_FIXES = {  # by SQLSTATE, or its class
    "42501": "The account needs CREATE on the schema, or on the database for a new schema, and must own the tables.",
    "25006": "Use the primary server, and an account that may write.",
    "42804": _TYPE_CHANGED,
    "42P10": "Give the table its primary key back.",
    "53100": "Free some space on the database's disk.",
    "57014": "Another program may be holding a lock on the tables. If not, raise the timeout.",
    "55P03": "Another program is holding a lock on the tables.",
}
# libpq gives no SQLSTATE for a failure to sign in, so these are found by their words.
_SIGN_IN_FIXES = {
    "password authentication failed|no password supplied": "Check the user and the password.",
    "role .* does not exist|not permitted to log in": "Check the user, which needs LOGIN.",
    "database .* does not exist": "Create that database, or correct its name in the URL.",
    "permission denied for database": "Grant the account CONNECT on that database.",
    "pg_hba.conf": "The database's administrator must allow this server and account in pg_hba.conf.",
    "certificate verify failed|root certificate": 'If the host uses its own authority, put its certificate in "ca".',
    "does not match host name": "Use the host name that its certificate is made out to.",
    "does not support SSL": "Turn on TLS there or, on a network that you trust, add ?sslmode=disable to the URL.",
    "authentication method requirement": "Use an account that signs in with a password.",
}


def concerns_one_submission(error: Exception) -> bool:
    return isinstance(error, psycopg.Error) and error.sqlstate is not None and not error.sqlstate.startswith(_GENERAL)


def refusal(error: psycopg.Error) -> Result:
    """The result for a submission that was refused when it was written alone. Its reply is erased with it."""
    found = error.diag
    cause = "A trigger or a column's type"
    if found.constraint_name:
        cause = f'The constraint "{found.constraint_name}"'
    elif found.column_name:
        cause = f'The column "{found.column_name}"'
    place = f' of the table "{found.table_name}"' if found.table_name else " in the database"
    words = f"{cause}{place} refused this submission ({_kind(error)}). Fix that or the submission, and replay it."
    return Result("permanent", error=words, response=kept_text(found.message_primary or ""))


def outage(error: Exception, timeout: float) -> Result:
    """The result of a failure that would hit every delivery alike."""
    if not isinstance(error, psycopg.Error):
        outcome = failure(error, timeout)
        return Result("retry", error=outcome.error, unanswered=outcome.unanswered)
    if state := error.sqlstate:
        # With a context, the words may be those of a user's trigger.
        said = _kind(error) if error.diag.context else error.diag.message_primary
        words = f"The database says: {said}. {_FIXES.get(state, '')}"
    elif "connection to server at" in str(error):
        said = str(error).strip().rpartition(" failed: FATAL:")[2]
        said = re.sub(r"(?s)^.*connection to server at .*?, port \d+ failed:", "", said).strip().splitlines()[0]
        fix = next((fix for pattern, fix in _SIGN_IN_FIXES.items() if re.search(pattern, said)), "")
        words = f"Signing in to the database failed: {said.rstrip('.')}. {fix}"
    elif isinstance(error, psycopg.OperationalError):
        return Result("retry", error="The connection to the database was lost.", unanswered=True)
    else:
        words = f"The database's reply was not understood ({type(error).__name__})."
    return Result("retry", error=kept_text(words.strip()))


def _kind(error: psycopg.Error) -> str:
    return re.sub("(?<=.)([A-Z])", r" \1", type(error).__name__).lower() + f", SQLSTATE {error.sqlstate}"
