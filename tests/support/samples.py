"""Where test inputs are: the project's own examples, and public forms that are kept outside it."""

import json
from contextlib import suppress
from pathlib import Path

import pytest

from formrelay.base.limits import Limits
from formrelay.formats.form_file import is_form_document, is_xlsform

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "tests" / "examples"
SAMPLES = ROOT.parent / "shared" / "samples"
NO_SAMPLES = f"the public sample forms are not in {SAMPLES}"
ENCRYPTED = {"xlsform_spec_test.xlsx", "tutorial_encrypted.xlsx"}


def sample(path):
    """The path of a public sample. Call it inside a test, which it skips where the samples are missing."""
    if not SAMPLES.is_dir():
        pytest.skip(NO_SAMPLES)
    return SAMPLES / path


def public_forms():
    """Every blank form among the shared files, but those that are there to be refused."""
    shared = sample("").parent
    workbooks = (path for path in shared.glob("**/*.xls*") if is_xlsform(path.read_bytes(), Limits()))
    documents = (path for path in shared.glob("**/*.json") if _is_form_document(path))
    paths = [*workbooks, *filter(is_form, shared.glob("**/*.xml")), *documents]
    return sorted(path for path in paths if "unclear-refusals" not in path.parts)


def _is_form_document(path):
    with suppress(ValueError):
        return is_form_document(json.loads(path.read_bytes()))


def is_form(path):
    return path.suffix in (".xls", ".xlsx") or (path.suffix == ".xml" and b"<h:html" in path.read_bytes())


def leaves(element):
    for inner in element:
        name = inner.tag.rpartition("}")[2]
        if name not in ("meta", "formhub"):
            yield from leaves(inner) if len(inner) else [(name, inner.text)] if (inner.text or "").strip() else []
