"""Groups, texts and labels, as the respondent saw them."""

import pytest
from msgspec.structs import replace

from formrelay.forms.label import render_label
from formrelay.forms.selection import select
from formrelay.reports.changes import changes
from formrelay.reports.content import build_report
from formrelay.reports.wording import Wording
from tests.formats.surveyjs.surveys import element, survey
from tests.forms.building import revision_of
from tests.support.field_forms import YES_NO, form_of, publish, xlsform

PARENTS = """type|name|label
    begin group|mother|About the **mother**
    text|name|Name
    begin group|page
    integer|age|Age
    end group
    end group
    begin group|father|About the father
    text|name|Name
    begin repeat|kids|Children
    begin group|school|School of ${kid}
    text|kid|Name
    select_one yn|goes|Does ${kid} go, at ${age}?
    end group
    end repeat
    end group
    date|day|Day"""
ANSWERS = {"name": "Ama", "age": "31", "kids": [{"kid": "*Bo*", "goes": "yes"}, {"kid": "Cy"}], "day": "2026-03-09"}


def outline(blocks):
    return [
        {block.question: [outline(entry) for entry in block.entries]} if block.entries else block.question
        for block in blocks
    ]


def parents(instance_name="${age}"):
    return publish(xlsform(PARENTS, choices=YES_NO, settings=f"instance_name\n{instance_name}")).form


def test_a_report_keeps_the_groups_and_fills_in_the_answers_of_each_entry():
    kids = [[{f"School of {kid}": [["Name", f"Does {kid} go, at 31?"]]}] for kid in ("*Bo*", "Cy")]
    assert outline(build_report(revision_of(parents(), ANSWERS)).blocks) == [
        {"About the mother": [["Name", "Age"]]},
        {"About the father": [["Name", {"Children": kids}]]},
        "Day",
    ]


def test_a_change_names_its_group():
    before, after = (revision_of(parents(), ANSWERS | {"father/name": name}) for name in ("Kofi", "Kojo"))
    assert [each.title for each in changes(before, after)] == ["About the father › Name"]


def test_a_version_that_was_stored_without_groups_shows_their_names():
    blocks = build_report(revision_of(replace(parents(), groups=None), {})).blocks
    assert [block.question for block in blocks] == ["mother", "mother › page", "father", "Day"]


def test_no_text_or_label_carries_an_answer_that_only_leaves_out():
    revision = select(revision_of(parents("concat(${age}, '/', ${day})"), ANSWERS), ["goes", "day"])
    report = build_report(revision)
    assert report.label == "/2026-03-09"
    assert "Does … go, at …?" in str(report)
    assert not any(answer in str(report.blocks) for answer in ("Bo", "31"))


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("## **Water** and _soap_", "Water and soap"),
        ("***Very*** __much__ *so*", "Very much so"),
        ('<span style="color:red">Stop</span><br/>now &amp; then', "Stop\nnow & then"),
        ("See [the guide](https://example.org/a_b)", "See the guide"),
        ("_Age of ${first_name}_ and ${first_name}", "Age of … and …"),
        (r"2*3*4 \*a\* snake_case_name ____ a < b > c R&D", "2*3*4 *a* snake_case_name ____ a < b > c R&D"),
        ("NO_LABEL", "q"),
    ],
)
def test_markup_is_left_out(written, seen):
    form = form_of("text|q|Q")
    assert Wording(form, {}).question(replace(form.questions[0], text=written)) == seen


def test_a_survey_has_its_panels_and_quotes_its_answers():
    pet = element("imagemap", "pet", areas=[{"value": "c", "text": "Cat"}, {"value": "c"}, {"value": "d"}])
    form = survey(element("panel", title="Pets", elements=[pet, element("text", title="Name of the {pet}")]))
    assert (form.questions[0].type, list(form.questions[0].option_positions)) == ("CHECKBOX", ["c", "d"])
    assert outline(build_report(revision_of(form, {"pet": ["c"]})).blocks) == [{"Pets": [["pet", "Name of the Cat"]]}]
    assert survey(pet | {"multiSelect": False}).questions[0].type == "PICK_ONE"


@pytest.mark.parametrize(
    ("formula", "label"),
    [
        ("concat('Mother/age: ', ${age}, '-', ${age} + 1)", "Mother/age: 31-32"),
        ("concat(count(${kids}), ': ', join(', ', ${kid}))", "2: *Bo*, Cy"),
        ("if(${age} > 30, format-date(${day}, '%e/%m/%y'), 'young')", "9/03/26"),
        ("concat(jr:choice-name(${goes}, '${goes}'), ' ', ${goes}, substr(${day}, 4))", "Yes yes-03-09"),
        ("concat(pulldata('a', 'b', 'c', ${age}), ${goes})", "31 Yes"),
        ("concat(${age}", "31"),
        ("count(${kids}[kid = ${age}])", "31"),
    ],
)
def test_the_instance_name_is_the_label(formula, label):
    assert render_label(revision_of(parents(formula), ANSWERS)) == label


def test_a_kobo_asset_has_its_groups_and_instance_name():
    rows = [{"type": "begin_group", "name": "g", "label": ["Well"]}, {"type": "text", "name": "a"}]
    content = {"survey": [*rows, {"type": "end_group"}], "settings": {"instance_name": "concat('At ', ${a})"}}
    report = build_report(revision_of(publish({"uid": "a1", "content": content}).form, {"a": "Kita"}))
    assert (report.label, outline(report.blocks)) == ("At Kita", [{"Well": [["a"]]}, "Validation status"])
