"""The addresses that a payload gives for what it does not carry itself."""

import hmac
import re
from typing import NamedTuple, Protocol

from formrelay.base.keys import Keys
from formrelay.forms.answers import File


class Links(Protocol):
    """The links of one revision for one reader. Each method must return the same link at every call."""

    def file(self, file_id: str) -> str: ...

    def report(self) -> str: ...

    def report_pdf(self) -> str: ...


def file_link(file: File, links: Links) -> str | None:
    """None for a file that was named but never came."""
    return links.file(file["id"]) if "id" in file else file.get("url")


def file_size(file: File) -> int | None:
    return file["size"] if "id" in file or "url" in file else None


_TOKEN = re.compile(r"([0-9]{1,10})-([0-9]{1,10})-([0-9]{1,9})-([0-9a-f]{32})")
REPORT = "report"


class LinkScope(NamedTuple):
    """Whom a link was given to, and the one revision that it shows."""

    destination_id: int  # 0 for a link that the API or console gave to the owner
    respondent_id: int
    revision: int


class LinkSigner:
    def __init__(self, keys: Keys, public_url: str) -> None:
        self._keys = keys
        self.public_url = public_url

    def links(self, scope: LinkScope, salt: str = "") -> "SignedLinks":
        """`salt` is the destination's. Changing it revokes every link that was signed with it."""
        return SignedLinks(self, scope, salt)

    def token(self, scope: LinkScope, salt: str, target: str) -> str:
        claim = f"{scope.destination_id}-{scope.respondent_id}-{scope.revision}"
        return f"{claim}-{self._keys.sign_link(f'{claim}/{salt}/{target}')}"

    def is_signed(self, token: str, scope: LinkScope, salt: str, target: str) -> bool:
        return hmac.compare_digest(token, self.token(scope, salt, target))


class SignedLinks(NamedTuple):
    signer: LinkSigner
    scope: LinkScope
    salt: str

    def file(self, file_id: str) -> str:
        return f"{self._base(file_id)}/files/{file_id}"

    def report(self) -> str:
        return f"{self._base(REPORT)}/report"

    def report_pdf(self) -> str:
        return f"{self._base(REPORT)}/report.pdf"

    def _base(self, target: str) -> str:
        return f"{self.signer.public_url}/links/{self.signer.token(self.scope, self.salt, target)}"


def claimed_scope(token: str) -> LinkScope | None:
    match = _TOKEN.fullmatch(token)
    return LinkScope(int(match[1]), int(match[2]), int(match[3])) if match else None


class ExampleLinks:
    """Links that open nothing, for previews."""

    def file(self, file_id: str) -> str:
        return "https://relay.example/link"

    def report(self) -> str:
        return "https://relay.example/report"

    def report_pdf(self) -> str:
        return "https://relay.example/report.pdf"
