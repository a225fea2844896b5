"""How large an input may be. Each limit is a setting: `request_bytes` is `--max-request-bytes`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from formrelay.base.errors import BadContent, TooLarge

MIB = 1024 * 1024


def _limit(default: int, description: str) -> int:
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Limits:
    request_bytes: int = _limit(100 * MIB, "One request, with its files.")
    answers_bytes: int = _limit(5 * MIB, "A submission's answers, without files.")
    file_bytes: int = _limit(50 * MIB, "A form or data model file.")
    unpacked_bytes: int = _limit(500 * MIB, "A form or data model file, unpacked.")
    questions: int = _limit(10_000, "Questions in one form.")
    options: int = _limit(500_000, "Options in one form.")
    model_rows: int = _limit(1_000_000, "Rows of a data model.")
    repeat_depth: int = _limit(10, "Repeats inside repeats.")
    nesting: int = _limit(100, "Nesting of JSON or XML.")
    condition_length: int = _limit(10_000, "Characters in a condition.")
    condition_nesting: int = _limit(100, "Nesting of a condition.")
    payload_bytes: int = _limit(100 * MIB, "A payload or a report's page, as it is built.")
    pdf_memory_bytes: int = _limit(768 * MIB, "Memory for making one PDF.")
    pdf_seconds: int = _limit(20, "Seconds for making one PDF.")
    submissions_per_minute: int = _limit(6_000, "Submissions a minute through one submit token.")
    daily_token_bytes: int = _limit(20 * 1024 * MIB, "Bytes in 24 hours through one submit token.")
    connections: int = _limit(4_000, "Connections from clients; lowered to fit the limit on open files.")

    def check(self, name: str, amount: int, what: str) -> None:
        """Refuse an `amount` that is over the limit called `name`. `what` is the subject of the message."""
        limit: int = getattr(self, name)
        if amount <= limit:
            return
        flag = "--max-" + name.replace("_", "-")
        if not name.endswith("_bytes"):
            raise BadContent(f"{what} is over the limit of {limit:,}. The operator can raise it with {flag}.")
        raise TooLarge(f"{what} is over the limit of {in_units(limit)}. The operator can raise it with {flag}.")

    def checked(self, name: str, pieces: Iterable[bytes], what: str) -> Iterator[bytes]:
        """Pass on the pieces of a document until they are over the limit called `name`, and then refuse it."""
        size, limit = 0, getattr(self, name)
        for piece in pieces:
            if (size := size + len(piece)) > limit:
                self.check(name, size, what)
            yield piece


def in_units(size: int) -> str:
    return f"{size // MIB:,} MiB" if size % MIB == 0 else f"{size:,} bytes"
