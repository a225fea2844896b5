"""`${VARIABLE}` in the settings of destinations and sources, which keeps their secrets out of the files."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from formrelay.base.errors import BadContent

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")
_CHAT_HOST = re.compile(
    r"(?i)https?://(hooks?\.[^/]+|([^/]+\.)?(slack\.com|office\.com|logic\.azure\.com|powerplatform\.com"
    r"|discord(app)?\.com|chat\.googleapis\.com|telegram\.org))(:\d+)?/"
)
_KEY_IN_URL = re.compile(
    r"(?i)/(web)?hooks/[^/?]|/services/T\w+/B\w+/"
    r"|[?&][\w-]*(key|token|secret|password|sig|signature|code|auth)=(?!\{)"
    r"|[/=](?=[a-z_-]{0,100}[0-9])[a-z0-9_-]{20}"
)


class Variables:
    """Gives each secret of one export a name of its own."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}

    def reference(self, *place: str) -> str:
        words = "_".join(place)
        name = re.sub(r"[^A-Z0-9]+", "_", words.upper()).strip("_")
        name = f"_{name}" if name[0].isdigit() else name
        # A digest and not a count, so that the name does not pass to another secret when one is added or removed.
        if name in self.names or not words.isascii():
            name += "_" + hashlib.sha256(repr(place).encode()).hexdigest()[:8].upper()
        self.names[name] = None
        return f"${{{name}}}"


def is_secret_url(url: str) -> bool:
    """Whether a URL is a chat service's, or looks as if it holds a key."""
    return bool(_CHAT_HOST.match(url) or _KEY_IN_URL.search(re.sub(r"^\w+://[^/?]*", "", url)))


def escaped(value: Any) -> Any:
    """A value that `filled` gives back as it is now."""
    return _with_texts(value, lambda text: text.replace("${", "$${"))


def filled(value: Any, environment: Mapping[str, str], missing: dict[str, None]) -> Any:
    """A value with its variables read. Those that are unset or empty are added to `missing`."""

    def read(found: re.Match[str]) -> str:
        if found[0] == "$${":
            return "${"
        if found[1] is None:
            raise BadContent("write a variable as ${NAME}, with letters, digits and _. For the text ${, write $${.")
        if not (text := environment.get(found[1], "")):
            missing[found[1]] = None
        return text

    return _with_texts(value, lambda text: _REFERENCE.sub(read, text))


def _with_texts(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _with_texts(each, convert) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(each, convert) for each in value]
    return convert(value) if isinstance(value, str) else value
