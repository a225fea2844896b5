"""The addresses that a payload gives for what it does not carry itself."""

from typing import Protocol

from formrelay.forms.answers import File


class Links(Protocol):
    """The links of one revision for one reader. The same question must always get the same answer."""

    def file(self, file_id: str) -> str: ...

    def report(self) -> str: ...

    def report_pdf(self) -> str: ...


def file_link(file: File, links: Links) -> str | None:
    """None for a file that was named but never came."""
    return links.file(file["id"]) if "id" in file else file.get("url")


def file_size(file: File) -> int | None:
    return file["size"] if "id" in file or "url" in file else None
