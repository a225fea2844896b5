"""An edit from the field, applied to answers that the office has changed."""

import pytest

from formrelay.formats.merging import Filled, merge
from tests.support.field_forms import YES_NO, form_of

ANA, BO, CY = ({"kid": kid, "age": age} for kid, age in (("Ana", "1"), ("Bo", "2"), ("Cy", "3")))


@pytest.fixture(scope="module")
def form():
    return form_of("begin repeat|kids|Kids\ntext|kid|Kid\ninteger|age|Age\nend repeat")


@pytest.mark.parametrize(
    ("field", "office", "merged", "overridden"),
    [
        ([ANA, BO], [BO, {"age": "1"}, CY], [BO, {"age": "1"}, CY], []),
        ([BO | {"age": "9"}], [ANA, {"age": "2"}], [{"age": "9"}], []),
        ([CY, ANA, BO], [{"age": "1"}, {"age": "2"}], [CY, {"age": "1"}, {"age": "2"}], []),
        ([BO, ANA], [ANA | {"age": "5"}, BO], [BO, ANA | {"age": "5"}], []),
        ([ANA, BO | {"age": "9"}], [BO], [BO | {"age": "9"}], []),
        ([ANA, BO | {"age": "9"}], [{}, {}], [{}, {"age": "9"}], ["kids[2].age"]),
        ([ANA, BO, CY], [], [CY], []),
        ([ANA, BO, CY], [ANA, BO, CY], [ANA, BO, CY], []),
        ([ANA, BO | {"age": "9"}], [ANA], [ANA, {"age": "9"}], ["kids[2]"]),
        ([BO], [ANA | {"age": "5"}, BO], [BO], ["kids[1] (removed)"]),
        # One side puts Cy in the place of Bo, whom the other side changes or removes.
        ([ANA, BO | {"age": "9"}], [ANA, CY], [ANA, CY, {"age": "9"}], ["kids[3]"]),
        ([ANA, BO | {"age": "9"}], [ANA, BO | {"kid": "Cy"}], [ANA, BO | {"kid": "Cy"}, {"age": "9"}], ["kids[3]"]),
        ([ANA, BO | {"kid": "Cy"}], [ANA, BO | {"age": "9"}], [ANA, BO | {"kid": "Cy"}], ["kids[2] (removed)"]),
        ([ANA], [ANA, CY], [ANA, CY], []),
        ([ANA, BO | {"kid": "Cy"}], [ANA], [ANA, BO | {"kid": "Cy"}], []),
        ([ANA, BO | {"kid": "Cy"}], [ANA, CY], [ANA, CY], []),
    ],
)
def test_entries_are_merged_one_by_one(form, field, office, merged, overridden):
    sides = (Filled(form, {"kids": each} if each else {}) for each in ([ANA, BO], field, office))
    assert merge(*sides) == ({"kids": merged}, overridden)


def test_a_new_type_is_no_change_by_the_field():
    old, new = form_of("text|a|A\ntext|b|B"), form_of("select_multiple yn|a|A\nimage|b|B", choices=YES_NO)
    field = {"a": ["yes"], "b": [{"name": "x.jpg", "type": None, "size": None}]}
    merged = merge(Filled(old, {"a": "yes", "b": "x.jpg"}), Filled(new, field), Filled(old, {"a": "no yes"}))
    assert merged == ({"a": ["yes", "no"]}, [])
