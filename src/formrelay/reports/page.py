"""The report by respondent as one HTML page that needs nothing but its own photos."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from formrelay.forms.answers import Revision
from formrelay.reports.content import build_report

_STYLE = files("formrelay.reports").joinpath("templates/report.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()

REPORT_CSP = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

_templates = Environment(
    loader=PackageLoader("formrelay.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page_pieces(revision: Revision, file_url: Callable[[str], str]) -> Iterator[bytes]:
    """The report as HTML, to be served with `REPORT_CSP`. `file_url` maps a file id to a same-origin URL.

    The page links to `report.pdf` beside its own address.
    """
    template = _templates.get_template("report.html")
    report, style = build_report(revision), Markup(_STYLE)
    return map(str.encode, template.generate(report=report, revision=revision.number, file_url=file_url, style=style))
