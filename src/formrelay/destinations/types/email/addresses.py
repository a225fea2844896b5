"""The addresses in a `mailto:` URL."""

import re
from urllib.parse import unquote

from formrelay.base.errors import BadContent, quoted

_MOST = 20
_LONGEST = 254
_ATOM = r"[A-Za-z0-9!$&'*+/=^_`~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(\.{_ATOM})*@[a-z0-9-]+(\.[a-z0-9-]+)*")
# Mail programs copy addresses as `Name <address>`, and the name may hold a comma inside quotes.
_WITH_NAME = re.compile(r'(?:^|(?<=[,;]))\s*(?:"[^"@]*"\s*|[^,;<>@"]*)<([^<>]*)>')
_EXAMPLE = "Write it like mailto:desk@example.org,lead@example.org."


def addresses_in(url: str) -> list[str]:
    """Each address once, in the order typed, with its domain as DNS spells it."""
    if len(url) > 2 * _MOST * _LONGEST:
        raise BadContent(f"url: it is too long for {_MOST} addresses.")
    text = unquote(url.partition(":")[2]).removeprefix("//")
    if "{" in text:
        raise BadContent(f"url: an address cannot come from an answer or a placeholder. {_EXAMPLE}")
    if "?" in text:
        raise BadContent('url: it takes only addresses. Remove what follows "?". The subject is a setting of its own.')
    found: dict[str, str] = {}
    for address in map(_checked, _WITH_NAME.sub(r"\1", text).replace(",", " ").replace(";", " ").split()):
        found.setdefault(address.lower(), address)
    if not found:
        raise BadContent(f"url: it has no address. {_EXAMPLE}")
    if len(found) > _MOST:
        raise BadContent(
            f"url: it has {len(found)} addresses, and the most is {_MOST}. Send to a mailing list instead."
        )
    return list(found.values())


def _checked(typed: str) -> str:
    name, _, domain = typed.rpartition("@")
    try:
        address = f"{name}@{domain.lower().encode('idna').decode()}"
    except UnicodeError:
        address = ""
    if len(address) > _LONGEST or not _ADDRESS.fullmatch(address):
        raise BadContent(f"url: {quoted(typed)} is not an email address that formrelay can send to. {_EXAMPLE}")
    return address
