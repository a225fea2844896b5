"""What applying a set-up does, as steps that are all worked out and checked before the first is taken."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from formrelay.base.errors import BadContent, FormrelayError, quoted
from formrelay.forms.uploads import Upload

_DONE = {"add": "Added", "change": "Changed", "remove": "Removed", "keep": "Kept"}


class Change(Struct):
    action: Literal["add", "change", "remove", "keep"]  # `keep` is for what differs from the files, and is left
    kind: Literal["model", "form", "destination", "source"]
    key: str  # of the data model or the form
    name: str | None = None  # of the destination
    detail: str = ""
    secret: str | None = None  # the signing secret of a destination that has been added

    @property
    def subject(self) -> str:
        if self.kind == "model":
            return f"the data model {quoted(self.key)}"
        part = {"form": "", "source": "the source of ", "destination": f"the destination {quoted(self.name or '')} of "}
        return f"{part[self.kind]}the form {quoted(self.key)}"

    def sentence(self, dry_run: bool) -> str:
        verb = f"Would {self.action}" if dry_run else _DONE[self.action]
        return f"{verb} {self.subject}{f': {self.detail}' if self.detail else ''}."


class Step(Struct, frozen=True):
    change: Change
    take: Callable[[], Awaitable[object]] | None = None


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Put the place of a fault before its message."""
    try:
        yield
    except FormrelayError as error:
        error.args = (f"In {subject}: {error}",)
        raise


def file_at(uploads: Mapping[str, Upload], path: str) -> Upload:
    if path not in uploads:
        raise BadContent(f'The file {quoted(path)} did not come. Send it as a part "file", with that path as its name.')
    return uploads[path]
