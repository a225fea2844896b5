import msgspec
import pytest

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.forms.conditions import Condition, dropped_parts, matches, parse_condition, show_condition
from tests.support.example import example_form, example_revision
from tests.support.samples import EXAMPLES

ROWS = [line.split("\t") for line in (EXAMPLES / "conditions.tsv").read_text("utf-8").splitlines()[1:]]


@pytest.mark.parametrize(("text", "result"), [row for row in ROWS if row[1] != "refused"])
def test_an_example_gives_its_result_after_being_stored_and_is_shown_as_typed(text, result):
    revision = example_revision()
    saved = parse_condition(text, revision.form, Limits())
    loaded = msgspec.json.decode(msgspec.json.encode(saved), type=Condition)
    assert loaded == saved
    assert matches(loaded, revision) is (result == "true")
    assert show_condition(loaded, revision.form) == text
    assert dropped_parts(loaded, revision.form, revision.form) == []


@pytest.mark.parametrize("text", [text for text, result in ROWS if result == "refused"])
def test_a_bad_example_is_refused_with_its_position(text):
    with pytest.raises(BadContent, match=r"at position \d+: "):
        parse_condition(text, example_form(), Limits())
