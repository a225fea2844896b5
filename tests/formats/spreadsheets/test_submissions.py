import csv
import io
from datetime import date, datetime, time

import pytest

from formrelay.base import exact_json
from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.submissions import is_spreadsheet, read_spreadsheet
from tests.formats.spreadsheets.workbooks import xlsx
from tests.support.example import example_form, example_revision, make_form, make_revision


def box(key, kind="text", text=None):
    return {"key": key, "type": "SINGLE_LINE", "text": text or f"About {key}", "input": kind}


def form_of(*questions):
    return make_form({"key": "f", "name": "F", "questions": list(questions)})


EXAMPLE = example_form()
BOXES = form_of(*(box(kind, kind) for kind in ("text", "number", "date", "time", "datetime", "geo")))


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def read(data, form=EXAMPLE, date_order=None, decimal_mark=None):
    data = data.encode() if isinstance(data, str) else data
    options = {"encoding": None, "date_order": date_order, "decimal_mark": decimal_mark, "limits": Limits()}
    return [(row.number, row.submission) for row in read_spreadsheet(data, form, **options)]


def answer(heading, cell, form=EXAMPLE, **options):
    [(_, submission)] = read(as_csv([heading], [cell]), form, **options)
    [value] = submission["answers"].values()
    return value


def test_a_row_can_hold_every_answer_of_the_example_but_its_file():
    row = {
        "key": "visit-0042",
        "Submitted at": "2026-03-02 11:15:00+03:00",
        "BY": "tablet-7",
        "site": "S-014",
        "inspector": "Zoë & <Co>",
        "Overall status": "not safe",
        "hazards": "fire; Other: Loose wiring",
        "weather": "Rain",
        "gear": "",
        "upkeep.roof": "Poor",
        "upkeep . walls": "good",
        "readings.temp": "31.50",
        "readings.serviced": "30/11/2025",
        "hours.travel": "0",
        "hours.work": "8",
        "rooms.kitchen.area": "12",
        "rooms.kitchen.floor": "Tiles",
        "rooms.kitchen.locked": "yes",
        "rooms.store.area": "4,5",
        "rooms.store.locked": "FALSE",
        "priorities": "roof paint",
        "equipment": "E3;E1",
        "defects[2].place": "Door",
        "defects[1].place": "North gutter",
        "defects[1].cost": "120",
    }
    [(number, submission)] = read("March visits\n\n" + as_csv(row, row.values()))
    got, wanted = make_revision(EXAMPLE, submission), example_revision()
    assert number == 4
    assert got.answers == {key: value for key, value in wanted.answers.items() if key not in ("evidence", "notes")}
    assert (got.key, got.by, got.submitted_at) == (wanted.key, wanted.by, wanted.submitted_at)


def test_a_row_gives_the_same_submission_from_csv_and_xlsx():
    headings = ["key", "completed", "submitted_at", "text", "number", "date", "time", "datetime"]
    typed = ["007", "false", "2026-03-02 11:15", "a\r\nb", "1,200.50", "2026-04-03", "9:05", "2026-04-03"]
    moment, day = datetime.fromisoformat("2026-03-02T11:15"), date(2026, 4, 3)
    cells = [(7, "000"), False, moment, "a\nb", (1200.5, "#,##0.00"), day, time(9, 5), day]
    from_csv, from_xlsx = read(as_csv(headings, typed), BOXES), read(xlsx([headings, cells]), BOXES)
    assert exact_json.encode(from_csv) == exact_json.encode(from_xlsx)
    assert b'"number":1200.50' in exact_json.encode(from_xlsx)


@pytest.mark.parametrize(
    ("kind", "cell", "options", "value"),
    [
        ("number", "007", {}, "007"),
        ("number", "1e3", {}, "1e3"),
        ("number", "1.234", {"decimal_mark": "point"}, "1.234"),
        ("number", "0.125", {}, "0.125"),
        ("number", "0,125", {}, "0.125"),
        ("number", "−12,5", {}, "-12.5"),
        ("number", "1.234,5", {}, "1234.5"),
        ("number", "1\u00a0234,5", {}, "1234.5"),
        ("number", "12,34,567", {}, "1234567"),
        ("number", "1,234", {"decimal_mark": "."}, "1234"),
        ("number", "1,234", {"decimal_mark": "comma"}, "1.234"),
        ("number", "1.234", {"decimal_mark": ","}, "1234"),
        ("date", "03/04/2026", {"date_order": "dmy"}, "2026-04-03"),
        ("date", "03/04/2026", {"date_order": "mdy"}, "2026-03-04"),
        ("date", "04.04.2026", {}, "2026-04-04"),
        ("date", "1/31/2026", {}, "2026-01-31"),
        ("date", "2026/4/3", {"date_order": "dmy"}, "2026-04-03"),
        ("date", "3 Apr 2026", {}, "2026-04-03"),
        ("date", "April 3, 2026", {}, "2026-04-03"),
        ("date", "2026-04-03 00:00:00", {}, "2026-04-03"),
        ("time", "12:05 AM", {}, "00:05:00"),
        ("datetime", "31/01/2026 2:30 pm", {}, "2026-01-31T14:30:00"),
        ("datetime", "2026-01-31T14:30:00.250Z", {}, "2026-01-31T14:30:00.250Z"),
        ("geo", "-1,26 36,79", {}, "-1.26 36.79"),
        ("text", "03/04/2026", {}, "03/04/2026"),
    ],
)
def test_numbers_and_dates_are_read_as_people_write_them(kind, cell, options, value):
    assert answer(kind, cell, BOXES, **options) == value


@pytest.mark.parametrize(
    ("kind", "cell", "options", "message"),
    [
        ("number", "1,234", {}, "could be 1234 or 1.234.*--decimal-mark"),
        ("number", "1.200", {}, "decimals or thousands.*--decimal-mark"),
        ("number", "12.5", {"decimal_mark": ","}, "--decimal-mark"),
        ("number", "12 kg", {}, "expected a number"),
        ("number", "NaN", {}, "expected a number"),
        ("date", "03/04/2026", {}, "could be 2026-03-04 or 2026-04-03.*--date-order"),
        ("date", "1/31/2026", {"date_order": "dmy"}, "--date-order dmy"),
        ("date", "31/01/26", {}, "four digits"),
        ("date", "2026-02-30", {}, "not a valid date"),
        ("date", "46083", {}, "format the cell as a date"),
        ("date", "2026-03-02 11:15", {}, "has a time too"),
        ("time", "25:00", {}, "expected an ISO 8601 time"),
        ("geo", "Kisumu", {}, "latitude"),
        ("text", "#N/A", {}, "spreadsheet's error"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_row_column_and_cause(kind, cell, options, message):
    with pytest.raises(BadContent, match=f'^Row 2, column "{kind}": .*{message}') as refusal:
        answer(kind, cell, BOXES, **options)
    assert f'"{cell}"' in str(refusal.value)


@pytest.mark.parametrize("cells", ["1.200\na;12,5", "12,5\na;1.200"])
def test_a_point_is_doubtful_in_a_table_that_has_decimal_commas(cells):
    with pytest.raises(BadContent, match=r'Row 3.*"1.200".*--decimal-mark'):
        read(f"text;number\na;{cells}\n", BOXES)


def test_only_a_number_that_cannot_be_thousands_settles_the_point():
    assert [row["answers"]["number"] for _, row in read("number\n1.200\n2.5\n", BOXES)] == ["1.200", "2.5"]
    with pytest.raises(BadContent, match=r'Row 3, column "number".*"1.200"'):
        read("number\n950\n1.200\n3.400\n", BOXES)


def test_an_export_is_read_without_its_issued_columns_and_guarding_apostrophes():
    form = form_of(box("by"), box("revision"))
    text = "respondent_id,submission_id,submission.revision,submission.by,by,revision\n7,0195,2,Ann,'+2547,'tis\n"
    assert read(text, form) == [(2, {"by": "Ann", "answers": {"by": "+2547", "revision": "'tis"}})]
    assert answer("text", "'+2547", BOXES) == "'+2547"
    assert read("text,revision\na,2\n", BOXES) == [(2, {"answers": {"text": "a", "revision": "2"}})]


def test_the_decimal_mark_leaves_a_workbooks_own_numbers_alone():
    rows = read(xlsx([["number"], [1.234], ["1.234"]]), BOXES, decimal_mark=",")
    assert [submission["answers"]["number"] for _, submission in rows] == ["1.234", "1234"]


@pytest.mark.parametrize("cell", ["fire;water", "fire water", "Fire ; WATER;", "Fire, Water", "fire\nwater"])
def test_several_choices_may_be_joined_in_the_usual_ways(cell):
    assert answer("hazards", cell) == ["fire", "water"]


def test_typed_text_keeps_its_semicolons():
    assert answer("hazards", "other: rats; mice;fire") == [{"other": "rats; mice"}, "fire"]


def test_choices_match_by_key_before_text_and_a_shared_text_is_refused():
    options = [{"key": "01", "text": "Not safe"}, {"key": "a", "text": "b"}, {"key": "b", "text": "Same"}]
    form = form_of({"key": "q", "type": "CHECKBOX", "text": "Q", "options": [*options, {"key": "c", "text": "Same"}]})
    assert [answer("q", cell, form) for cell in ("not  safe", "1", "b")] == [["01"], ["01"], ["b"]]
    with pytest.raises(BadContent, match='"Same" could be "b" or "c"'):
        answer("q", "Same", form)


def test_a_question_takes_an_envelope_heading_by_its_key_but_not_by_its_text():
    form = form_of(box("by"), box("door", text="Key"))
    assert read("key,by\nk1,road\n", form) == [(2, {"key": "k1", "answers": {"by": "road"}})]


def test_keys_may_hold_dots_and_entries_keep_their_places_in_nested_repeats():
    inner = {"key": "pets", "type": "REPEAT", "text": "Pets", "questions": [box("q1.a")]}
    form = form_of({"key": "h.h", "type": "REPEAT", "text": "Homes", "questions": [inner]})
    assert answer("h.h[2].pets[1].q1.a", "cat", form) == [{}, {"pets": [{"q1.a": "cat"}]}]


def test_an_empty_column_that_is_not_the_forms_does_no_harm():
    assert read("inspector,office use\nAnn,\n") == [(2, {"answers": {"inspector": "Ann"}})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("status,inspecter\nsafe,Ann\n", 'Row 2, column "inspecter": .* Did you mean "inspector"'),
        ("status,place\nsafe,Door\n", r'like "defects\[1\].place"'),
        ("status,readings\nsafe,3\n", 'like "readings.temp"'),
        ("status\nsafe\nsave\n", 'Row 3, column "status": there is no choice "save". Did you mean "safe"'),
        ("hazards\nrats\n", 'write "other: rats"'),
        ("hazards\nfire Fire\n", "twice"),
        ("status,Overall status\nsafe,safe\n", "hold the same answer"),
        ("a,b\n1,2\n", "no heading is a question"),
        ("evidence\nroof.jpg\n", 'cannot include the file "roof.jpg"'),
        ("hours.work\n7\n", "Row 2: hours: the boxes add up to 7"),
        ("key,status\nk,safe\nk,minor\n", 'Row 3, column "key": row 2 has the key "k" too'),
        ("key,status\n,safe\n", "the key is blank"),
        ("completed,status\nmaybe,safe\n", 'column "completed": expected yes or no'),
    ],
)
def test_a_table_that_does_not_fit_its_form_is_refused_with_the_way_out(text, message):
    with pytest.raises(BadContent, match=message):
        read(text)


@pytest.mark.parametrize("data", [b"a,b\n", b"[Draft] Visits\na\n", b"\xe9;b\n", "a\tb".encode("utf-16"), xlsx([])])
def test_a_table_is_told_by_its_content(data):
    assert is_spreadsheet(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ["", " {}\n{}", '[\n{"a": 1}]', "<?xml version='1.0'?><a/>", "<data id='a'/>", "<a>\n<b>1</b></a>", "<a/>"]
)
def test_json_and_xml_are_no_tables(text, encoding):
    assert not is_spreadsheet(text.encode(encoding))
