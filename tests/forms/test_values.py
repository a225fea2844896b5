import pytest

from formrelay.base.clock import iso, parse_moment
from formrelay.base.errors import BadContent
from formrelay.forms.values import fits


@pytest.mark.parametrize(
    ("box_input", "right", "wrong"),
    [
        ("date", ["2026-03-02", " 20260302 ", "2026-W10-1"], ["1701011200", "2026-03-02T11:15"]),
        ("time", ["11:15", "T111500", "11:15:00,5Z", "11:15:00 +0300"], ["1701011200123", "11:15:00xZ", "11:15.5"]),
        ("datetime", ["2026-03-02 11:15", "20260302T1115-03", "2026-03-02"], ["1701011200123", "2026-03-02+03:00"]),
    ],
)
def test_a_date_or_time_fits_only_in_a_shape_of_iso_8601(box_input, right, wrong):
    assert [text for text in right + wrong if fits(text, box_input)] == right


def test_milliseconds_since_1970_are_not_taken_for_a_day_in_1701():
    with pytest.raises(BadContent, match="is not an ISO 8601 time"):
        parse_moment("1701011200123", "submitted_at")


def test_the_letters_of_a_moment_take_any_case():
    assert iso(parse_moment("2026-03-02t11:15:00z", "submitted_at")) == "2026-03-02T11:15:00.000Z"
