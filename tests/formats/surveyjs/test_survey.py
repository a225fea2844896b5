import pytest

from formrelay.base.errors import BadContent
from formrelay.formats.surveyjs import is_survey, read_survey
from tests.formats.surveyjs.surveys import element, publish, survey
from tests.support.example import decoded, example_json

TEXT = element("text")
GRID = {"rows": ["r"], "columns": [{"name": "c", "value": "c"}], "choices": [1]}


def keys(parts):
    return [part.key for part in parts]


@pytest.mark.parametrize("document", [{"pages": [{"elements": [TEXT]}]}, {"elements": [TEXT]}, {"questions": [TEXT]}])
def test_a_survey_may_have_pages_or_not(document):
    assert is_survey(document)
    form = publish(document)
    assert (form.source, form.name, keys(form.questions)) == ("surveyjs", "survey", ["q"])


@pytest.mark.parametrize(
    "document",
    [
        example_json("form.json"),
        {"key": "f", "name": "F", "questions": [TEXT]},
        {"questions": [{"name": "q", "type": "SINGLE_LINE"}]},
        {"questions": [{"key": "q", "type": "text"}]},
        {"key": "f", "elements": [{"key": "q", "type": "SINGLE_LINE"}]},
        {"questions": []},
        {"uid": "a1", "asset_type": "survey", "content": {"survey": [TEXT]}},
        [],
    ],
)
def test_other_forms_are_no_surveys_even_when_broken(document):
    assert not is_survey(document)


@pytest.mark.parametrize(
    ("wanted", "kinds"),
    {
        "PICK_ONE": "radiogroup imagepicker buttongroup boolean custom-picker",
        "DROPDOWN": "dropdown",
        "CHECKBOX": "checkbox",
        "LISTBOX": "tagbox",
        "RATE_SCALE": "rating matrix",
        "RANKING": "ranking",
        "SINGLE_LINE": "text multipletext slider expression",
        "MULTI_LINE": "comment",
        "MATRIX": "matrixdropdown",
        "REPEAT": "matrixdynamic paneldynamic",
        "FILE_UPLOAD": "file signaturepad",
    }.items(),
)
def test_each_type_becomes_its_counterpart(wanted, kinds):
    form = survey(*(element(kind, kind, templateElements=[TEXT], **GRID) for kind in kinds.split()))
    assert {question.type for question in form.questions} == {wanted}


@pytest.mark.parametrize("kind", ["dropdown", "checkbox", "matrix", "matrixdropdown", "paneldynamic", "my-widget"])
def test_a_question_whose_parts_only_the_browser_knows_is_a_text_box(kind):
    assert survey(element(kind, choicesByUrl={"url": "https://example.org/"})).questions[0].type == "SINGLE_LINE"


def test_panels_are_opened_and_comments_and_calculated_values_come_last():
    nested = {"value": "a", "elements": [element("text", "why")]}
    form = survey(
        element("panel", "p", elements=[element("html", "note"), element("text", valueName="v", hasComment=True)]),
        element("radiogroup", "pick", choices=[nested]),
        calculatedValues=[{"name": "score", "includeIntoResult": True}, {"name": "scratch"}],
    )
    assert keys(form.questions) == ["v", "pick", "why", "v-Comment", "score"]


@pytest.mark.parametrize(
    ("language", "locale", "text"),
    [
        (None, None, "Name"),
        ("nl", None, "Naam"),
        ("NL-be", None, "Naam"),
        ("sw", None, "Name"),
        (None, "nl", "Naam"),
        ("en", "nl", "Name"),
    ],
)
def test_texts_are_in_the_language_asked_for_or_else_the_default(language, locale, text):
    title = {"nl": "Naam", "default": "Name"}
    form = survey(
        element("dropdown", title=title, choices=[{"value": 1, "text": title}]),
        title=title,
        locale=locale,
        language=language,
    )
    assert {form.name, form.questions[0].text, form.questions[0].options[0].text} == {text}


@pytest.mark.parametrize(
    ("members", "wanted"),
    [
        ({"choices": [0, 1.0, True, "a|Aye", {"text": "b"}, 0, ""]}, ["0", "1", "true", "a", "b"]),
        ({"choices": ["x"], "choicesMin": 10, "choicesMax": 20, "choicesStep": 5}, ["x", "10", "15", "20"]),
        ({"choicesFromQuestion": "source"}, ["s"]),
        ({"choicesFromQuestion": "q", "choices": ["own"]}, ["own"]),
        (
            {"hasOther": True, "showNoneItem": True, "showRefuseItem": True, "showDontKnowItem": True},
            ["none", "refused", "dontknow", "other"],
        ),
    ],
)
def test_choices_come_from_wherever_the_survey_gives_them(members, wanted):
    form = survey(element("dropdown", **members), element("checkbox", "source", choices=["s"], showOtherItem=True))
    assert keys(form.questions[0].options) == wanted


@pytest.mark.parametrize(
    ("members", "wanted"),
    [
        ({}, "1 2 3 4 5"),
        ({"rateMin": 0, "rateCount": 3}, "0 1 2"),
        ({"rateMax": 10, "rateCount": 4}, "7 8 9 10"),
        ({"rateMin": 0, "rateMax": 1, "rateStep": 0.5}, "0 0.5 1"),
        ({"rateValues": [{"value": -1, "text": "Bad"}, 3]}, "-1 3"),
    ],
)
def test_a_ratings_steps_weigh_their_values(members, wanted):
    columns = survey(element("rating", **members)).questions[0].columns
    assert keys(columns) == [column.weight for column in columns] == wanted.split()


def test_cells_take_their_type_and_choices_from_the_column_or_else_the_matrix():
    columns = [
        {"name": "a"},
        {"name": "b", "cellType": "checkbox", "choices": ["x"]},
        {"name": "c", "cellType": "boolean"},
        {"name": "d", "cellType": "text", "inputType": "date"},
    ]
    form = survey(
        element("matrixdropdown", rows=["r"], columns=columns, choices=[1], detailElements=[element("comment", "e")])
    )
    assert [(each.input, keys(each.options)) for each in form.questions[0].columns] == [
        ("dropdown", ["1"]),
        ("listbox", ["x"]),
        ("dropdown", ["true", "false"]),
        ("date", []),
        ("text", []),
    ]


def test_questions_that_share_a_value_name_are_one_question():
    form = survey(
        element("radiogroup", "a", valueName="v", choices=[1, 2]),
        element("dropdown", "b", valueName="v", choices=[2, 3]),
    )
    assert [(each.key, keys(each.options)) for each in form.questions] == [("v", ["1", "2", "3"])]


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([TEXT, {"type": "text"}], r'pages\[0\], elements\[1\]: the question has no "name"'),
        ([{"name": "a"}], r'elements\[0\] \("a"\): the question has no "type"'),
        (["text"], r"elements\[0\]: expected an object"),
        ([element("dropdown", choices="a,b")], "choices: expected a list"),
        ([element("rating", rateMax="ten")], 'rateMax: expected a number.*"ten"'),
        ([element("dropdown", choicesMax=10**12)], "--max-options"),
        ([element("html")], "no question"),
    ],
)
def test_a_broken_survey_is_refused_with_the_element(elements, message):
    with pytest.raises(BadContent, match=message):
        survey(*elements)


def test_a_survey_needs_to_be_given_a_key():
    with pytest.raises(BadContent, match="no key"):
        read_survey(decoded({"elements": [TEXT]}), key=None, language=None)
