"""Where test inputs are: the project's own examples, and public forms that are kept outside it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "tests" / "examples"
SAMPLES = ROOT.parent / "shared" / "samples"


def sample(path):
    if not SAMPLES.is_dir():
        pytest.skip(f"the public sample forms are not in {SAMPLES}")
    return SAMPLES / path
