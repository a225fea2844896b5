import subprocess
import sys
from datetime import date, datetime, time, timedelta

import pytest

from formrelay.base.errors import BadContent, TooLarge
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.data_model import match_column, read_data_model
from tests.formats.spreadsheets.workbooks import xlsx

CLEAN = "site,town,region\nS1,Thiès,West\nS2,Kisumu,Lake\n"
ROWS = [line.split(",") for line in CLEAN.splitlines()]
OBJECTS = [
    {"id": "S1", "name": "Thiès", "values": {"site": "S1", "town": "Thiès", "region": "West"}},
    {"id": "S2", "name": "Kisumu", "values": {"site": "S2", "town": "Kisumu", "region": "Lake"}},
]


def read(data, id_column=None, name_pattern=None, encoding=None, **limits):
    data = data.encode() if isinstance(data, str) else data
    return read_data_model(
        data, id_column=id_column, name_pattern=name_pattern, encoding=encoding, limits=Limits(**limits)
    )


def objects(data, **options):
    return list(read(data, **options).objects)


SAVED = {
    "clean": CLEAN,
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "semicolons": CLEAN.replace(",", ";"),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n  \n"),
    "empty columns": "".join(f",{line.replace(',', ',,')},\n" for line in CLEAN.splitlines()),
    "title": "Our sites\n" + CLEAN,
    "padded title": "Our sites,,\n,,\n" + CLEAN,
    "title with a comma": "Our sites, March\n" + CLEAN,
    "title with a comma over semicolons": "Our sites, March\n" + CLEAN.replace(",", ";"),
    "export details": "Report\nExported,2026-03-02\nBy,office\n\n" + CLEAN,
    "separate accents": CLEAN.replace("è", "e\u0300"),
    "joined files": "site,town,region\nS1,Thiès,West\nsite,town,region\nS2,Kisumu,Lake",
    "xlsx": xlsx(ROWS),
    "xlsx with title and margin": xlsx([["Our sites"], [], *([None, *row] for row in ROWS)]),
    "xlsx between notes": xlsx([["Read me"], ["Sites are on the next sheet"]], ROWS, [["Notes"]]),
    "xlsx with a hidden copy": xlsx(ROWS, ROWS[:2], hidden=[2]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(way):
    model = read(SAVED[way])
    assert model.columns == ("site", "town", "region")
    assert list(model.objects) == OBJECTS


def test_the_id_and_name_find_their_columns_in_any_case_and_spacing():
    found = objects("Region,Site ID,Town\nWest,S1,Thiès\n", id_column="site_id", name_pattern="{town} ({REGION})")
    assert [(each["id"], each["name"]) for each in found] == [("S1", "Thiès (West)")]


@pytest.mark.parametrize("text", ["code\nA\n", "code,name\nA,\n", "Our codes\n\ncode\nA\n"])
def test_an_object_with_no_name_is_called_by_its_id(text):
    assert objects(text) == [{"id": "A", "name": "A", "values": {"code": "A"}}]


def test_a_dated_title_as_wide_as_the_table_is_passed_over():
    assert read("Our sites, March 2026\n\nsite,town\nS1,Thiès\n").columns == ("site", "town")


def test_a_lookup_key_finds_the_exact_column_before_a_loose_one():
    assert match_column("site_name", ["Site Name", "site_name"]) == "site_name"
    assert match_column("site_name", ["ID", "Site  Name"]) == "Site  Name"
    assert match_column("site", ["ID", "Site Name"]) is None


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        (14, "14"),
        (14.0, "14"),
        (0.1 + 0.2, "0.3"),
        (1e-7, "0.0000001"),
        (123456789012345, "123456789012345"),
        ((7, "000"), "007"),
        ((14, '"S-"000'), "S-014"),
        ((5550123, "000\\-0000"), "555-0123"),
        ((-1.5, "#,##0.00;(#,##0.00)"), "-1.50"),
        ((1.2345, "0.00"), "1.2345"),
        ((0.15, "0%"), "15%"),
        (True, "TRUE"),
        (date(2026, 4, 3), "2026-04-03"),
        (datetime.fromisoformat("2026-04-03 11:15"), "2026-04-03T11:15:00"),
        (time(9, 5), "09:05:00"),
        (timedelta(hours=26), "26:00:00"),
        ("a_x000D_\nb", "a\nb"),
    ],
)
def test_a_workbook_cell_reads_as_it_is_shown_and_loses_no_digit(cell, shown):
    [found] = objects(xlsx([["id", "name"], ["A", cell]]))
    assert found["name"] == found["values"]["name"] == shown
    assert type(found["values"]["name"]) is str


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("id,name\nA,a\n\n,b\n", {}, 'Row 4, column "id": the id is blank'),
        ("id,name\nA,a\nA ,b\n", {}, 'Row 3, column "id": the id "A" is in row 2 too'),
        ("id,name\n" + "A" * 65_536 + ",a\n", {}, "Row 2: the id .* 65,535"),
        ("id,name\nA," + "a" * 200_000, {}, "Row 2: the name .* 65,535"),
        (CLEAN, {"model_rows": 1}, "Row 3: .* --max-model-rows"),
        (CLEAN, {"id_column": "sight"}, '--id: row 1 has no heading "sight". Did you mean "site"'),
        (CLEAN, {"name_pattern": "{twon}"}, '--name: .* Did you mean "town"'),
        (CLEAN.encode("cp1252"), {}, "Line 2 is not utf-8 .* --encoding"),
        ("id,name\nA,a\n".encode("utf-16-le"), {}, "--encoding"),
        (CLEAN, {"encoding": "base64"}, "not a known encoding"),
        ("id,Name,name\nA,a,b\n", {}, "two columns have the heading"),
        ("item,title\nE1,Pump, large\nE2,Fan, small\n", {}, 'Row 2, column 3: "large" has no heading in row 1'),
        ('id,name\nA,"a\nB,b\n', {}, "Row 2: a cell starts with a quote"),
        ("id,area\nA,1\nB,2\nTotal,3\n", {}, "Row 4: .* totals"),
        (",town,area\nWest,Thiès,big\nLake,Kisumu,small\n", {}, 'Row 2, column 1: "West" has no heading'),
        ("\n,,\n", {}, "empty"),
        (b"", {}, "empty"),
        ('[{"id": "A"}]', {}, "JSON or XML"),
        (xlsx(ROWS, ROWS), {}, '"Sheet 1" and "Sheet 2" could both'),
        (xlsx([["id", "name"], ["A", "=1+1"]]), {}, "Row 2: the formula in B2 has no saved result"),
        (xlsx(ROWS)[:300], {}, "damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(60), {}, r"old \.xls"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_a_file_that_cannot_be_read_for_sure_is_refused_with_its_cause(data, options, message):
    with pytest.raises(BadContent, match=message):
        objects(data, **options)


def test_a_named_encoding_is_used_unless_the_file_marks_its_own():
    assert objects(CLEAN.encode("cp1252"), encoding="cp1252") == OBJECTS
    assert objects(CLEAN.encode("utf-8-sig"), encoding="cp1252") == OBJECTS


@pytest.mark.parametrize("limit", ["file_bytes", "unpacked_bytes"])
def test_a_workbook_over_a_size_limit_is_refused(limit):
    with pytest.raises(TooLarge, match=limit.replace("_", "-")):
        read(xlsx(ROWS), **{limit: 1000})


def test_objects_are_read_only_as_they_are_asked_for():
    model = read(CLEAN + ",blank,id\n")
    assert next(model.objects) == OBJECTS[0]


def test_openpyxl_is_not_loaded_until_a_workbook_comes():
    code = "import sys, formrelay.formats.spreadsheets.submissions; print('openpyxl' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
