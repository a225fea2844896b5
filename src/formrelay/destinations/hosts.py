"""What is left of a URL for someone who may not see it. Its path or query can be all that protects a receiver."""

import re

_URL = re.compile(r"(?i)\b[a-z][a-z0-9+.-]{0,20}://\S+|\bmailto:\S+")


def only_host(url: str) -> str:
    """A URL's scheme, host and port. Of email addresses, the domain of the last."""
    scheme, _, rest = url.partition(":")
    server: str = re.split("[/?#]", rest.removeprefix("//"))[0]
    return scheme + ("://" if rest.startswith("//") else ":…@") + server.rpartition("@")[2]


def with_only_hosts(text: str, known_url: str = "") -> str:
    """A text with each URL cut to its host. Name the URL that it is about, since that may hold spaces."""
    if known_url:
        text = text.replace(known_url, only_host(known_url))
    return _URL.sub(lambda found: only_host(found[0]), text)
