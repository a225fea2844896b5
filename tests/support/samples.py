"""Where test inputs are: the project's own examples, and public forms that are kept outside it."""

from pathlib import Path

import pytest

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


def is_form(path):
    return path.suffix in (".xls", ".xlsx") or (path.suffix == ".xml" and b"<h:html" in path.read_bytes())


def leaves(element):
    for inner in element:
        name = inner.tag.rpartition("}")[2]
        if name not in ("meta", "formhub"):
            yield from leaves(inner) if len(inner) else [(name, inner.text)] if (inner.text or "").strip() else []
