"""The tools that sources can have, and the reading of their addresses."""

import pkgutil
from importlib import import_module

from yarl import URL

from formrelay.base.errors import BadContent
from formrelay.net.addresses import is_loopback
from formrelay.sources import tools
from formrelay.sources.interface import Address, Tool

_FOUND: list[Tool] = [
    import_module(f"{tools.__name__}.{each.name}").TOOL for each in pkgutil.iter_modules(tools.__path__)
]
TOOLS = {tool.name: tool for tool in _FOUND}

_LONGEST_URL = 2000


def tool_at(url: str) -> Tool:
    """The tool whose form an address names."""
    for tool in TOOLS.values():
        if len(url) <= _LONGEST_URL and tool.locate(url.strip()):
            return tool
    examples = ", or ".join(f"{tool.example_url} for {tool.title}" for tool in TOOLS.values())
    raise BadContent(f"This is not the address of a form. Open the form and copy its address. It is like {examples}.")


def address_in(tool: Tool, url: str) -> Address:
    """Read a form's address. It is written in one way, so that two sources of one form have the same."""
    address = tool.locate(url.strip()) if len(url) <= _LONGEST_URL and url.strip().isprintable() else None
    try:
        parsed = URL(address.url if address else "")
    except ValueError:
        parsed = URL()
    if not address or parsed.scheme not in ("http", "https") or not parsed.host or "@" in parsed.raw_authority:
        raise BadContent(f"This is not the address of a form in {tool.title}. Write it like {tool.example_url}")
    if parsed.scheme == "http" and not is_loopback(parsed.host):
        raise BadContent(f"This is plain HTTP to {parsed.host}, which would expose your credentials. Use https://.")
    return Address(str(parsed), address.form_key)
