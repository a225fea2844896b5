"""The role that each page and button of the console is for. One that is not listed here is for admins alone.

`app.rights` is what protects the data. This list keeps members from pages and buttons that would end in a refusal.
"""

import re

from formrelay.store.queries.members import Role

# "#" stands for a number and "*" for any one segment. A word after the path is the value of the field `do`.
_PAGES: dict[Role, tuple[str, ...]] = {
    "viewer": (
        "GET /(|account|alerts|confirm|outcome|deliveries|forms|models|queues|sources)",
        "GET /(destinations|queues|sources)/#",
        "GET /deliveries/*",
        "GET /forms/#(|/destinations|/questions/#|/versions|/versions/#/file)",
        "GET /forms/*/(submissions|submissions/count|export)",
        "GET /submissions/*(|/report|/report.pdf|/payload|/original)",
        "POST /(account|account/alerts|account/switch|sign-out)",
    ),
    "editor": (
        "GET /forms/*/choices",
        "(GET|POST) /forms/*/submissions/new",
        "(GET|POST) /submissions/*/edit",
        "POST /submissions/*/delete",
        "POST /destinations/#/replay",
        "POST /deliveries(| replay)",
        "POST /queues(| catch-up| resume)",
    ),
}
_PATTERNS = {
    role: re.compile("|".join(pages).replace(".", r"\.").replace("#", "[0-9]+").replace("*", "[^/]+"))
    for role, pages in _PAGES.items()
}


def role_for(method: str, address: str, do: str = "") -> Role:
    page = f"{method} {address.partition('?')[0]} {do}".rstrip()
    return next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(page)), "admin")
