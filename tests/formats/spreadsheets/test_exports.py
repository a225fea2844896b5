"""The exports of Kobo, ODK Central, Google Forms and Microsoft Forms, in the shapes that those tools write."""

import io
from datetime import datetime

import openpyxl
import pytest

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.submissions import Findings, read_spreadsheet
from tests.formats.spreadsheets.workbooks import xlsx
from tests.support.example import make_form
from tests.support.field_forms import form_of, publish
from tests.support.field_forms import xlsform as sheets
from tests.support.samples import sample

HOUSEHOLD = form_of(
    """
    begin_group|place|Place
    text|village|Village
    geopoint|gps|Position
    select_multiple uses|uses|Used for
    image|photo|Photo
    end_group
    begin_group|mother|Mother
    integer|age|Age
    end_group
    begin_group|father|Father
    integer|age|Age
    end_group
    begin_repeat|members|Members
    decimal|height|Height
    begin_repeat|shots|Shots
    date|given|Given on
    end_repeat
    end_repeat
    """,
    choices="list_name|name|label\nuses|1|Drinking water\nuses|2|1\nuses|wash|Washing, cleaning",
)
TOOLS = [{"key": "h", "text": "Hand tools (saw, axe)"}, {"key": "p", "text": "Pump"}]
SURVEY = make_form(
    {
        "key": "t",
        "name": "t",
        "questions": [
            {"key": "who", "type": "SINGLE_LINE", "text": "Name"},
            {"key": "day", "type": "SINGLE_LINE", "text": "Day", "input": "date"},
            {"key": "c", "type": "CHECKBOX", "text": "Tools", "options": [*TOOLS, {"key": "o", "other": True}]},
            {"key": "r", "type": "RATE_SCALE", "text": "Rate", "options": TOOLS, "columns": [{"key": "Good"}]},
            {"key": "f", "type": "FILE_UPLOAD", "text": "Scan"},
        ],
    }
)


def read(data, form=HOUSEHOLD, date_order=None, **further):
    findings = Findings()
    rows = read_spreadsheet(
        data.encode() if isinstance(data, str) else data,
        form,
        encoding=None,
        date_order=date_order,
        decimal_mark=None,
        limits=Limits(),
        further={f"hh-{name}.csv": text.encode() for name, text in further.items()},
        findings=findings,
    )
    return [row.submission for row in rows], " ".join(findings.sentences())


def answers(*arguments, **options):
    return [submission["answers"] for submission in read(*arguments, **options)[0]]


def workbook(**tables):
    book = openpyxl.load_workbook(io.BytesIO(sheets("", **tables)))
    del book["survey"]
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        (
            "place/village;place/gps;place/_gps_latitude;place/_gps_longitude;place/uses;place/uses/1;place/uses/2;"
            "place/uses/wash;place/photo;place/photo_URL;mother/age;father/age",
            "Kita;1.5 2.5;1.5;2.5;1 wash;1;0;1;a.jpg;https://kobo.example/a;30;40",
        ),
        ("village;gps;uses;photo;photo_URL;age;age", "Kita;1.5 2.5;1 wash;a.jpg;https://kobo.example/a;30;40"),
        (
            "Village;Position;_Position_latitude;Used for;Photo;Photo_URL;Age;Age",
            "Kita;1.5 2.5;1.5;Drinking water Washing, cleaning;a.jpg;https://kobo.example/a;30;40",
        ),
        (
            "Place/Village;Place/Position;Place/Used for/Drinking water;Place/Used for/1;"
            "Place/Used for/Washing, cleaning;Place/Photo;Place/Photo_URL;Mother/Age;Father/Age",
            "Kita;1.5 2.5;1;0;1;a.jpg;https://kobo.example/a;30;40",
        ),
    ],
)
def test_kobo_gives_the_same_submission_with_names_or_labels_and_with_or_without_groups(headings, cells):
    [submission], notes = read(
        f"{headings};_id;_uuid;_submission_time;_submitted_by;_status;_index\n#adm1\n"
        f"{cells};7;u1;2026-03-01T10:00:00;ann;submitted_via_web;1\n"
    )
    assert submission == {
        "key": "7",
        "instance_id": "uuid:u1",
        "tool": "kobo",
        "submitted_at": "2026-03-01T10:00:00",
        "by": "ann",
        "answers": {
            "village": "Kita",
            "gps": "1.5 2.5",
            "uses": ["1", "wash"],
            "photo": [{"name": "a.jpg", "url": "https://kobo.example/a"}],
            "age": "30",
            "father/age": "40",
        },
    }
    assert 'own columns: "_status"' in notes
    assert "no sheet or file with the entries of repeats" in notes


def test_an_export_is_still_one_after_another_program_has_saved_it():
    assert read("_INDEX,_ID,PLACE/VILLAGE\n1.0,7.0,Kita")[0] == [{"key": "7", "answers": {"village": "Kita"}}]


def test_equal_labels_follow_the_order_of_the_form_even_where_one_is_a_name_too():
    form = form_of("text|Name_001|Name\ntext|Name|Name\ntext|v|Village")
    assert answers("Name,Name,Village,_id,_index\na,b,c,1,1", form) == [{"Name_001": "a", "Name": "b", "v": "c"}]
    with pytest.raises(BadContent, match='"Name" could be "Name_001" or "Name"'):
        read("Name,Village,_id,_index\na,c,1,1", form)


def test_a_name_outside_any_group_is_told_from_the_same_name_inside_one():
    form = form_of("integer|age|A\nbegin_group|child|C\ninteger|age|B\nend_group")
    assert answers("age,child/age,_id,_index\n30,2,1,1", form) == [{"age": "30", "child/age": "2"}]


def test_sheets_of_entries_are_joined_by_index_through_nested_repeats():
    data = workbook(
        hh="village|_id|_index\nKita|7|2\nBla|8|1",
        shots="given|_parent_table_name|_parent_index\n2026-01-02|members|1",
        members="members/height|_index|_parent_table_name|_parent_index\n1.234|1|hh|2\n|2|hh|2\n1.5|3|hh|1",
        animals="height|kind|_parent_table_name|_parent_index\n0.6|goat|hh|1",
        Notes="Ask Ann",
    )
    submissions, notes = read(data)
    assert [each["answers"] for each in submissions] == [
        {"village": "Kita", "members": [{"height": "1.234", "shots": [{"given": "2026-01-02"}]}, {}]},
        {"village": "Bla", "members": [{"height": "1.5"}], "animals[1]/height": "0.6", "animals[1]/kind": "goat"},
    ]
    assert 'Sheet "Notes" was not read' in notes


def test_entries_go_by_position_when_the_main_sheet_has_lost_its_index():
    [submission], notes = read(workbook(hh="village\nKita", members="height|_parent_index\n1|1\n2|1"))
    assert submission["answers"] == {"village": "Kita", "members": [{"height": "1"}, {"height": "2"}]}
    assert "by their order" in notes


@pytest.mark.parametrize(
    ("main", "members", "message"),
    [
        ("village|_id|_index\nKita|7|1", "height|_parent_index\n1|2", 'Sheet "members", row 2: .* row that is missing'),
        ("village|_id|_index\nKita|7|1\nBla|8|1", "height|_parent_index\n1|1", "more than one row has the id"),
        ("village|gps\nKita", "height\n1", '"members" looks like entries of the repeat "members"'),
        ("village|_id|_index\nKita|7|1", "heigth|_parent_index\n1|1", 'Did you mean "height"'),
    ],
)
def test_entries_that_have_no_sure_place_are_refused(main, members, message):
    with pytest.raises(BadContent, match=message):
        read(workbook(hh=main, members=members))


def test_a_hidden_sheet_with_data_is_named():
    assert '"Sheet 2" was not read, because it is hidden' in read(xlsx([["village"], ["a"]], [["b"]], hidden=[2]))[1]


def test_centrals_files_are_joined_by_key():
    [submission], _ = read(
        "SubmissionDate,place-village,place-gps-Latitude,place-gps-Longitude,place-gps-Altitude,place-gps-Accuracy,"
        "place-uses,place-uses/wash,father-age,meta-instanceID,KEY,SubmitterID,SubmitterName,Status\n"
        "2026-03-01T10:00:00.000Z,Kita,1.5,2.5,,,wash,1,40,uuid:2,uuid:1,5,Ann,\n",
        members="height,PARENT_KEY,KEY\n1.2,uuid:1,uuid:1/members[1]\n1.3,uuid:1,uuid:1/members[2]\n",
        shots="given,PARENT_KEY,KEY\n2026-01-02,uuid:1/members[2],uuid:1/members[2]/shots[1]\n",
    )
    assert submission == {
        "key": "uuid:1",
        "instance_id": "uuid:2",
        "by": "Ann",
        "submitted_at": "2026-03-01T10:00:00.000Z",
        "answers": {
            "village": "Kita",
            "gps": "1.5 2.5",
            "uses": ["wash"],
            "father/age": "40",
            "members": [{"height": "1.2"}, {"height": "1.3", "shots": [{"given": "2026-01-02"}]}],
        },
    }


def test_a_row_that_central_could_not_decrypt_is_refused():
    with pytest.raises(BadContent, match="not decrypted"):
        read("SubmissionDate,place-village,KEY,Status\n2026-03-01,,uuid:1,not decrypted\n")


def test_an_export_keeps_what_an_older_version_of_the_form_allowed():
    moment = datetime.fromisoformat("2026-03-01T10:05")
    headings = ["mother/age", "father/age", "child/age", "uses", "start", "_id", "_index"]
    [submission], notes = read(xlsx([headings, ["old", None, 2, "wash gone", (moment, "yyyy-mm-dd"), 7, 1]]))
    assert submission["answers"] == {
        "age": "old",
        "child/age": "2",
        "uses": ["wash", "gone"],
        "start": "2026-03-01T10:05:00",
    }
    assert 'no such question: "child/age", "start".' in notes
    assert 'do not fit their question: "mother/age", "uses".' in notes


def test_only_a_column_that_resembles_a_missing_question_is_refused():
    assert answers("village,vilage,office\na,b,c") == [{"village": "a", "vilage": "b", "office": "c"}]
    assert answers("village,height,_id,_index\na,2,1,1") == [{"village": "a", "height": "2"}]
    for heading in ("vilage", "place/vilage", "elsewhere/village", "Villages"):
        with pytest.raises(BadContent, match='Did you mean "village"'):
            read(f"uses,{heading}\nwash,b")


def test_the_public_kobo_export_has_five_submissions_with_twelve_members():
    form = publish(sample("../cases/public/kobo-form.xlsx").read_bytes()).form
    found = answers(sample("../cases/public/kobo-export.xlsx").read_bytes(), form)
    assert (len(found), sum(len(each["members"]) for each in found)) == (5, 12)
    assert found[1]["reason"] == ["accomodation", "education", "community", "reunification"]


@pytest.mark.parametrize(
    ("timestamp", "moment"),
    [
        ("2026/06/22 11:07:29 AM GMT+3", "2026-06-22T11:07:29+03:00"),
        ("2026/06/22 1:07:29 p. m. GMT+5:30", "2026-06-22T13:07:29+05:30"),
        ("2026/06/22 1:07:29 PM EST", "2026-06-22T13:07:29-05:00"),
        ("7/22/26 11:00:22", "2026-07-22T11:00:22"),
    ],
)
def test_google_forms_gives_the_time_and_the_submitter(timestamp, moment):
    [submission], _ = read(f"Timestamp,Username,Name\n{timestamp},a@example.org,Ann", SURVEY)
    assert submission == {"submitted_at": moment, "by": "a@example.org", "answers": {"who": "Ann"}}


@pytest.mark.parametrize(
    ("cell", "choices"),
    [
        ("Hand tools (saw, axe), Pump", ["h", "p"]),
        ("Hand tools (saw, axe);Pump;", ["h", "p"]),
        ("Pump, rope, bucket", ["p", {"o": "rope, bucket"}]),
        ("Pump;Pump handle", ["p", {"o": "Pump handle"}]),
    ],
)
def test_choices_may_hold_commas_and_typed_text_goes_to_other(cell, choices):
    assert answers(f'Timestamp,Tools\n6/22/2026 11:07:29,"{cell}"', SURVEY) == [{"c": choices}]


def test_google_forms_grids_and_uploads():
    [found] = answers("Timestamp,Rate [Pump],Scan\n6/22/2026 11:07:29,Good,https://d.example/a.pdf", SURVEY)
    assert found == {"r": {"p": "Good"}, "f": [{"name": "a.pdf", "url": "https://d.example/a.pdf"}]}


def test_microsoft_forms_own_name_is_not_the_question_of_that_text():
    submissions, _ = read(
        "ID,Start time,Completion time,Email,Name,Name2,Pump\n"
        "1,7/2/20 11:00:22,7/2/20 11:01:24,a@example.org,Account,Ann,Good\n"
        "2,7/13/20 11:00:22,7/13/20 11:01:24,anonymous,,Bo,\n",
        SURVEY,
    )
    first = {"key": "1", "by": "a@example.org", "submitted_at": "2020-07-02T11:01:24"}
    assert submissions == [
        first | {"answers": {"who": "Ann", "r": {"p": "Good"}}},
        {"key": "2", "submitted_at": "2020-07-13T11:01:24", "answers": {"who": "Bo"}},
    ]


def test_microsoft_forms_own_columns_come_before_a_question_with_the_same_heading():
    submissions, _ = read(
        "Id,Start time,Completion time,Email,Name,Last modified time,Day,Name\n"
        "1,7/13/20 11:00:22,7/13/20 11:01:24,,Account,,7/14/2020,Ann\n",
        SURVEY,
    )
    assert [(each["by"], each["answers"]) for each in submissions] == [("Account", {"day": "2020-07-14", "who": "Ann"})]


def test_any_row_settles_its_date_column_unless_another_contradicts_it():
    assert answers("day\n03/04/2026\n25/04/2026", SURVEY)[0] == {"day": "2026-04-03"}
    assert answers("day\n04/25/2026\n03/04/2026", SURVEY)[1] == {"day": "2026-03-04"}
    assert answers("day\n03/04/62", SURVEY, "dmy") == [{"day": "1962-04-03"}]
    for text in ("day\n03/04/2026\n25/04/2026\n04/25/2026", "day,who\n03/04/2026,25/04/2026"):
        with pytest.raises(BadContent, match=r"Row 2.*--date-order"):
            read(text, SURVEY)


@pytest.mark.parametrize(("typed", "expected"), [("mud", ["a", {"b": "mud"}]), ("edited", [{"a": "edited"}, "b"])])
def test_extra_says_which_choice_an_other_text_of_our_own_export_belongs_to(typed, expected):
    options = [{"key": key, "other": True} for key in "ab"]
    questions = [{"key": "c", "type": "CHECKBOX", "text": "C", "options": options}]
    table = f'_id,_respondent_id,c,c_other,_extra\n,1,a; b,{typed},"{{""c"":[""a"",{{""b"":""mud""}}]}}"\n'
    assert answers(table, make_form({"key": "t", "name": "t", "questions": questions})) == [{"c": expected}]


@pytest.mark.parametrize(("sheet", "heading"), [("t", "_id"), ("t", "village"), ("t__members", "_path")])
def test_a_changed_heading_of_our_own_export_is_named(sheet, heading):
    row_id = "01a2ca8b-2bf2-71ff-aeca-9492804bd72a"
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, (first, second) in {
        "t": (["_id", "_respondent_id", "village"], [row_id, 1, "Kita"]),
        "t__members": (["_id", "_path", "_parent", "height"], [row_id, "members[1]", None, 1.5]),
        "t__columns": (
            ["table_name", "column_name", "question", "text", "type"],
            ["t", "village", "village", "V", "text"],
        ),
    }.items():
        book.create_sheet(name).append(["Reworded" if (name, each) == (sheet, heading) else each for each in first])
        book[name].append(second)
    book.save(saved := io.BytesIO())
    with pytest.raises(BadContent, match=f'Sheet "{sheet}" .*lacks.* "{heading}".* back'):
        read(saved.getvalue())
