import pytest

from formrelay.base.errors import BadContent, TooLarge
from formrelay.formats.form_file import keep_keys
from formrelay.forms.uploads import Upload
from tests.support.field_forms import YES_NO, form_of, options, publish, xform, xlsform
from tests.support.samples import EXAMPLES

ONE_QUESTION = "type|name|label\ntext|site|Site"


def keys(form):
    return {question.path: question.key for question in form.reading_order}


def grouped(*groups):
    return form_of("".join(f"begin group|{name}|G\ntext|name|{label}\nend group\n" for name, label in groups))


def test_a_file_is_told_by_its_content():
    assert publish(xlsform(ONE_QUESTION), "visit.json").form.source == "xform"
    assert publish(xform("<a/>").decode().encode("utf-16"), "visit.xlsx").form.name == "Visit"
    assert publish((EXAMPLES / "form.json").read_bytes(), "visit.xml").form.source == "json"
    survey = publish({"elements": [{"type": "text", "name": "a"}]}, "poll.xls").form
    assert (survey.source, survey.key) == ("surveyjs", "poll")


def test_the_key_is_the_given_one_else_the_id_else_the_file_name():
    named = xlsform(ONE_QUESTION, settings="form_id|version\nwells|3")
    assert publish(xlsform(ONE_QUESTION), "C:\\forms\\pumps.xlsx").form.key == "pumps"
    assert (publish(named).form.key, publish(named).form.source_version) == ("wells", "3")
    assert publish((EXAMPLES / "form.json").read_bytes(), key="mine").form.key == "mine"
    assert publish(publish(named, key="mine").xform).form.key == "mine"
    with pytest.raises(BadContent, match="Give it a key"):
        publish(xlsform(ONE_QUESTION), None)


@pytest.mark.parametrize(
    ("row", "kind", "box_input"),
    [
        ("select_one yn|q|Q", "PICK_ONE", "text"),
        ("select_one yn|q|Q|minimal", "DROPDOWN", "text"),
        ("select_multiple yn|q|Q", "CHECKBOX", "text"),
        ("select_multiple yn|q|Q|minimal autocomplete", "LISTBOX", "text"),
        ("rank yn|q|Q", "RANKING", "text"),
        ("image|q|Q", "FILE_UPLOAD", "text"),
        ("file|q|Q", "FILE_UPLOAD", "text"),
        ("text|q|Q|multiline", "MULTI_LINE", "text"),
        ("integer|q|Q", "SINGLE_LINE", "number"),
        ("range|q|Q", "SINGLE_LINE", "number"),
        ("geotrace|q|Q", "SINGLE_LINE", "geo"),
        ("time|q|Q", "SINGLE_LINE", "time"),
        ("today|q", "SINGLE_LINE", "date"),
        ("start|q", "SINGLE_LINE", "datetime"),
        ("calculate|q|||1 + 1", "SINGLE_LINE", "text"),
        ("note|q|Q||1 + 1", "SINGLE_LINE", "text"),
        ("select_one_from_file absent.csv|q|Q", "SINGLE_LINE", "text"),
    ],
)
def test_each_type_becomes_the_same_question_from_a_workbook_and_from_an_asset(row, kind, box_input):
    cells = dict(zip(("type", "name", "label", "appearance", "calculation"), row.split("|"), strict=False))
    asset = {"uid": "a1", "content": {"survey": [cells], "choices": [{"list_name": "yn", "name": "yes"}]}}
    for form in (form_of(row, choices=YES_NO), publish(asset).form):
        assert (form.by_key["q"].type, form.by_key["q"].input) == (kind, box_input)


def test_notes_and_bookkeeping_are_no_questions():
    file = publish(xlsform("type|name|label\nnote|hello|Hello\naudit|audit\ntext|site|Site\ntext|b|At ${site}?"))
    for form in (file.form, publish(file.xform).form):
        assert [(each.key, each.text) for each in form.questions] == [("site", "Site"), ("b", "At ${site}?")]
        assert form.display_only == ("hello",)


def test_the_first_namesake_keeps_the_name_and_the_others_get_their_path():
    form = form_of("begin repeat|a|A\ntext|name|N\nend repeat\nbegin group|b|B\ntext|name|N\nend group\ntext|name|N")
    assert keys(form) == {"a": "a", "a/name": "name", "b/name": "b/name", "name": "/name"}
    assert [question.key for question in form.by_key["a"].questions] == ["name"]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([("mum", "Mother"), ("dad", "Father")], ["name", "father/name"]),
        ([("child", "Child"), ("mother", "Mother"), ("father", "Father")], ["child/name", "name", "father/name"]),
        ([("child", "Child"), ("dad", "Father"), ("mum", "Mother")], ["child/name", "father/name", "name"]),
        ([("father", "Father")], ["father/name"]),
    ],
)
def test_a_key_stays_with_its_question_in_later_versions(groups, expected):
    later = keep_keys(grouped(*groups), grouped(("mother", "Mother"), ("father", "Father")))
    assert list(keys(later).values()) == expected
    assert keep_keys(grouped(*groups), later) == later


@pytest.mark.parametrize(
    ("language", "texts"),
    [
        (None, ["Eau", "Oui"]),
        ("English (en)", ["Water", "Oui"]),
        ("english", ["Water", "Oui"]),
        ("en", ["Water", "Oui"]),
    ],
)
def test_texts_are_in_the_language_asked_for_else_the_default(language, texts):
    data = xlsform(
        "type|name|label::English (en)|label::French (fr)\nselect_one yn|q|Water|Eau",
        choices="list_name|name|label::English (en)|label::French (fr)\nyn|yes||Oui",
        settings="default_language\nFrench (fr)",
    )
    question = publish(data, language=language).form.by_key["q"]
    assert [question.text, question.options[0].text] == texts
    with pytest.raises(BadContent, match=r'no language "German".*French \(fr\)'):
        publish(data, language="German")


def test_a_name_that_a_cascading_list_repeats_is_one_option_with_its_weight():
    data = xlsform(
        "type|name|label|choice_filter\ntext|r|R\nselect_one t|town|Town|region=${r}",
        choices="list_name|name|label|region|weight\nt|a|Aba|n|1.5\nt|a|Aba|s|1.5\nt|b|Bo|n|2\nt|b|Ba|s|3",
    )
    found = publish(data).form.by_key["town"].options
    assert [(each.key, each.text, each.weight) for each in found] == [("a", "Aba", "1.5"), ("b", "b", None)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", b"\xef\xbb\xbfname;label\r\na;Aba\r\n\r\n"),
        ("t.xml", b"<root><item><name>a</name><label>Aba</label></item></root>"),
        ("t.geojson", b'{"features": [{"id": "a", "properties": {"title": "Aba"}}]}'),
    ],
)
def test_a_select_from_a_file_takes_its_choices_from_the_media(name, content):
    data = xlsform(f"type|name|label\nselect_one_from_file {name}|town|Town")
    assert options(publish(data, media=[Upload.of(name, None, content)]).form.by_key["town"]) == {"a": "Aba"}


def test_a_searched_select_takes_the_columns_that_its_choices_name():
    data = xlsform(
        "type|name|label|appearance\nselect_one t|q|Q|search('t')", choices="list_name|name|label\nt|id|town"
    )
    assert options(publish(data, media=[Upload.of("t.csv", None, b"id,town\na,Aba")]).form.by_key["q"]) == {"a": "Aba"}
    assert publish(data).form.by_key["q"].type == "SINGLE_LINE"


def test_external_choices_become_options_and_a_file_for_phones():
    file = publish(
        xlsform(
            "type|name|label|choice_filter\ntext|r|R\nselect_one_external t|town|Town|region=${r}",
            external_choices="list_name|name|label|region\nt|a|Aba|n\nt|b||s",
        )
    )
    assert options(file.form.by_key["town"]) == {"a": "Aba", "b": "b"}
    assert file.itemsets.endswith(b'"t","b","","s"\r\n')


def test_a_phone_is_served_the_form_without_its_submission_address():
    served = publish(xform("<a/>", '<submission action="https://example.org/x" orx:auto-send="true"/>')).xform
    assert b"example.org" not in served
    assert b'auto-send="true"' in served


def test_the_same_file_gives_an_equal_form_file():
    data = xlsform("type|name|label\nselect_one yn or_other|q|Q\nnote||Thanks", choices=YES_NO)
    assert publish(data) == publish(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"%PDF-1.7", "not a form"),
        (b"<data id='a'><b/></data>", "not an XForm.*filled-in instance"),
        (b"<a>\n<b></a>", "not well-formed.*line 2"),
        (b"<!DOCTYPE html>" + xform("<a/>"), "DOCTYPE"),
        (xform("<a/>", body='<input ref="/data/b"/>'), '<input> on line 4 asks for "b"'),
        (xform("<a/>", '<submission base64RsaPublicKey="AAAA"/>'), "encrypted.*<submission>"),
        (xlsform(ONE_QUESTION, settings="public_key\nAAAA"), "encrypted.*could not read its answers"),
        (xlsform("Wells of 2026\n" + ONE_QUESTION), "row 1.*remove any title"),
        (xlsform(ONE_QUESTION)[:900], "damaged"),
        (b"\xd0\xcf\x11\xe0 and nothing more", "cannot be read"),
        (xlsform(ONE_QUESTION + "\ntxet|b|B"), "survey.*row 3.*txet"),
        (
            xlsform(ONE_QUESTION + "\nselect_one gone|b|B", choices=YES_NO),
            '"survey", row 3.*"choices" has no list "gone"',
        ),
        (xlsform(ONE_QUESTION + "\n|b|B"), r'^Sheet "survey", row 3 \("b"\): the row has a name but no type[^{]*$'),
        (xlsform(ONE_QUESTION + "\ntext||B"), '"survey", row 3.*no name'),
        (xlsform(ONE_QUESTION + "\ntext|a b|B"), '"survey", row 3.*only letters'),
        (xlsform(ONE_QUESTION + "\n\ntext|site|B"), '"survey", row 4.*row 2 has the same name'),
        (xlsform(ONE_QUESTION + "\nselect_one|b|B"), '"survey", row 3.*list'),
        (xlsform(ONE_QUESTION + "\nbegin group|g|G\ntext|b|B"), '"survey", row 3.*has no end_group'),
        (xlsform(ONE_QUESTION + "\nbegin group|g|G\nend repeat"), '"survey", row 4.*begin_group of row 3'),
        (xlsform(ONE_QUESTION + "\nend group\nintger|b|B"), 'row 3.*no begin row.\n.*row 4.*"integer"'),
        (xlsform(ONE_QUESTION, choices="list_name|name|label|label"), '"choices", row 1: two columns.*"label"'),
        (
            xlsform(ONE_QUESTION + "\nselect_multiple yn|b|B", choices=YES_NO + "\nyn|not sure|?"),
            '"choices", row 4.*"not sure".*space',
        ),
        (xlsform(ONE_QUESTION, choices="list_name|name|label|weight\nt|a|A|heavy"), '"choices", row 2.*heavy'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_cause_and_the_place(data, message):
    with pytest.raises(BadContent, match=message):
        publish(data)


@pytest.mark.parametrize("limit", ["file_bytes", "unpacked_bytes", "nesting", "questions", "options"])
def test_a_form_over_a_limit_is_refused_with_its_flag(limit):
    data = xlsform(ONE_QUESTION + "\nselect_one yn|q|Q", choices=YES_NO)
    with pytest.raises((BadContent, TooLarge), match="--max-" + limit.replace("_", "-")):
        publish(data, **{limit: 1})
