"""Reading a form and serving it to phones are two questions."""

import re

import pytest
from lxml import etree
from msgspec.structs import replace

from formrelay.base.limits import Limits
from formrelay.formats.xforms.sheets import read_sheets
from formrelay.formats.xforms.xlsform import convert
from formrelay.forms.uploads import Upload
from tests.support.field_forms import YES_NO, fill_in, options, publish, xform, xlsform
from tests.support.odk_validate import refused_by_odk_validate

HEAD = "type|name|label|relevant|calculation|constraint|required\ntext|a|A\n"
WORKING = [
    "calculate|c|||${a}-1 - -2 div .5",
    "calculate|c|||(${a}=1)and(${a}=2)or not(${a} != 'x)')",
    "calculate|c|||${last-saved#c} + 1",
    "calculate|c|||parent::node()/a",
    "text|c|C|||. > 3 and ${c} < 9",
    "text|prénom|C\ntext|order|O|${prénom} or ../a\ntext|d|D|../order",
    "begin repeat|r|R\nbegin group|g|G|position(..) = 1\ntext|t|T\nend group\nend repeat",
    "begin repeat|r|R\ntext|t|T\nend repeat\ncalculate|n|||count(${r}[t = 1])",
    "begin group|g|G\nbegin group|h|H\ncalculate|c|||1\nend group\nend group",
    "calculate|c|||" + "if(${a} = 1, 2, " * 150 + "3" + ")" * 150,
]
BROKEN = {
    "text|c|C|selected(${a}, 'x'": 'row 3 ("c"), column "relevant": the formula ends too early',
    "text|c|C|||lenght(.) > > 3": 'row 3 ("c"), column "constraint": the formula cannot be read from "> 3"',
    "text|c|C|${a} == 1": 'cannot be read from "= 1"',
    "text|c|C|${a} = 1 AND ${a} = 2": 'cannot be read from "AND',
    "text|c|C|${a} = 'x": "cannot be read",
    "calculate|c|||count(preceding-sibling::a)": "cannot be read",
    "calculate|c|||//a": "cannot be read",
    "calculate|c|||conact(${a})": 'no function "conact". Did you mean "concat"?',
    "calculate|c|||if(${a}, 1)": "if() has 2 arguments, but it takes 3",
    "calculate|c|||instance('towns')/root/item": 'no list or file "towns"',
    "calculate|c|||${c} + 1": 'row 3 ("c"), column "calculation": the formula is circular',
    "text|c|C||||. = 1": 'column "required": the formula is circular',
    "text|c|C|${d} = 1\n\ncalculate|d|||../c": 'row 5 ("d"), column "calculation": the formula is circular',
    "begin group|g|G|${c} = 1\ntext|c|C\nend group": 'row 3 ("g"), column "relevant": the formula is circular',
}


def test_phones_get_exactly_the_forms_that_odk_validate_takes(tmp_path):
    xforms = {}
    for rows in WORKING:
        file = publish(xlsform(HEAD + rows))
        assert file.phone_problems == ()
        xforms[rows] = file.xform
    for rows, reason in BROKEN.items():
        file = publish(xlsform(HEAD + rows))
        assert (file.xform, file.form.questions[0].key) == (None, "a")
        assert any(reason in each for each in file.phone_problems), file.phone_problems
        xforms[rows] = etree.tostring(convert(read_sheets(xlsform(HEAD + rows), Limits()), "f", Limits()).xform)
    assert refused_by_odk_validate(xforms, tmp_path) == set(BROKEN)


def test_every_reason_is_named_with_its_row_also_below_rows_that_are_spelled_out():
    file = publish(
        xlsform(
            """type|name|label|calculation|parameters|repeat_count
            select_one yn or_other|a|A
            calculate|b||${a_other} +
            caseid|c
            text|d|${gone}
            text|e|E||colour=red
            begin repeat|r|R|||1 +
            image|f|F||max-pixels=many
            end repeat""",
            choices=YES_NO + "\nyn|no|Never",
            settings="instance_name\nconcat(${a}",
        )
    )
    places = [re.match(r'Sheet "(\w+)", row (\d+)', each).groups() for each in file.phone_problems]
    assert places == [*(("survey", str(row)) for row in range(3, 9)), ("choices", "4"), ("settings", "2")]
    assert list(file.form.by_key) == ["a", "a_other", "b", "c", "d", "e", "r_count", "r", "f"]


def test_an_xform_names_the_line():
    file = publish(xform("<a/>", '\n<bind nodeset="/data/a" calculate="1 +"/>'))
    assert (file.xform, file.phone_problems[0][:29]) == (None, 'Line 4, calculation of "a": t')


@pytest.mark.parametrize(
    ("written", "kind", "box_input"),
    [
        ("caseid", "SINGLE_LINE", "text"),
        ("calculate_here", "SINGLE_LINE", "text"),
        ("db:person", "SINGLE_LINE", "text"),
        ("sensor_statistic mean_light_level", "SINGLE_LINE", "number"),
        ("comments", "FILE_UPLOAD", "text"),
        ("text audit", "FILE_UPLOAD", "text"),
        ("audio audit", "FILE_UPLOAD", "text"),
    ],
)
def test_another_tools_type_is_published_and_kept_from_phones(written, kind, box_input):
    file = publish(xlsform(f"{HEAD}{written}|extra"))
    assert (file.form.by_key["extra"].type, file.form.by_key["extra"].input) == (kind, box_input)
    assert file.phone_problems == (f'Sheet "survey", row 3 ("extra"): ODK Collect has no type "{written}".',)


def test_a_nested_group_called_meta_holds_answers():
    rows = "begin group|data|NO_LABEL\nbegin group|meta|NO_LABEL\ncalculate|source|||${a}\nend group\nend group"
    form = publish(xlsform(HEAD + rows)).form
    assert fill_in(form, "<data><meta><source>A</source></meta></data>").answers == {"source": "A"}
    assert form.groups == ()


def test_a_form_is_read_the_same_whether_it_compiles_or_not():
    survey = """Type|Name|label|label:French|appearance|calculation|repeat_count|choice_filter|disabled
        username|user
        start|start
        note|hello|Hello
        begin group|mother|About  the mother|La mère
        int|age|Age of “${user}”|Âge
        select one yn or other|ok|OK?|Bien ?|minimal
        calculate|twice||||${age} * 2
        text|gone|Gone||||||yes
        begin_repeat|kids|Children|Enfants|||${age} - 1
        photo|face|Face|Visage
        dateTime|born|Born|Né
        end_repeat
        end group
        select_one_external towns|town|Town|Ville||||zone=${age}
        select_one found|tree|Tree|Arbre|search('trees')"""
    sheets = {
        "choices": "list name|value|label|label:French\nyn|y|Yes|Oui\nfound|id|kind|kind",
        "external_choices": "list_name|name|label|zone\ntowns|a|Aba|1",
        "settings": "form_title|form_id|version|instance_name\nVisit|visit|3|concat(${age},'!')",
    }
    media = [Upload.of("trees.csv", None, b"id,kind\n1,Oak")]
    for language in (None, "French"):
        compiled = publish(xlsform(survey, **sheets), language=language, media=media)
        read = publish(xlsform(survey + "\ncaseid|case", **sheets), language=language, media=media)
        assert (bool(compiled.xform), read.xform) == (True, None)
        assert replace(read.form, questions=read.form.questions[:-1]) == compiled.form


def test_what_only_pyxform_objects_to_is_put_right_for_phones(tmp_path):
    files = {
        "other": publish(xlsform(HEAD + "select_multiple yn or_other|h|H\ncalculate|s|||${h_other}", choices=YES_NO)),
        "twice": publish(xlsform(HEAD + "select_one yn|h|H", choices=YES_NO + "\nyn|no|No")),
        "esri": publish(xlsform("type|name|label|bind::esri:fieldType|instance::tag\ntext|a|A|null|hidden")),
    }
    assert list(files["other"].form.by_key) == ["a", "h", "h_other", "s"]
    assert options(files["other"].form.by_key["h"]) == {"yes": "Yes", "no": "No", "other": "Other"}
    assert [each.key for each in files["twice"].form.by_key["h"].options] == ["yes", "no"]
    assert refused_by_odk_validate({name: file.xform for name, file in files.items()}, tmp_path) == set()


def test_the_media_that_a_form_needs_are_listed():
    rows = """type|name|label|image|appearance|calculation
        text|a|A|map.png
        select_one_from_file towns.csv|b|B
        select_one yn|c|C||search('trees')
        calculate|d||||pulldata('wells', 'x', 'y', ${a})"""
    for more in ("", "\ncaseid|e"):
        needed = publish(xlsform(rows + more, choices=YES_NO)).needed_media
        assert sorted(needed) == ["map.png", "towns.csv", "trees.csv", "wells.csv"]
