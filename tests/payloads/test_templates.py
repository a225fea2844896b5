import json
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from formrelay.base.errors import BadContent
from formrelay.payloads.encoding import fit_for_xml
from formrelay.payloads.links import ExampleLinks
from formrelay.payloads.templates import Template, workers
from formrelay.payloads.templates.checking import named_questions, try_out
from formrelay.payloads.templates.template import BadSegment, OverBudget
from tests.support.example import make_form, make_revision

FORM = make_form(
    {
        "key": "homes",
        "name": "Homes",
        "questions": [
            {"key": "name", "type": "SINGLE_LINE", "text": "Name"},
            {"key": "items", "type": "SINGLE_LINE", "text": "Items"},
            {"key": "age", "type": "SINGLE_LINE", "text": "Age", "input": "number"},
            {"key": "place", "type": "SINGLE_LINE", "text": "Place", "input": "geo"},
            {"key": "seen", "type": "SINGLE_LINE", "text": "Seen", "input": "datetime"},
            {
                "key": "water",
                "type": "CHECKBOX",
                "text": "Water",
                "options": [{"key": "tap", "text": "Piped"}, {"key": "well", "text": "Dug well"}],
            },
            {
                "key": "members",
                "type": "REPEAT",
                "text": "Members",
                "questions": [{"key": "who", "type": "SINGLE_LINE", "text": "Who"}],
            },
        ],
    }
)
EMPTY = make_revision(FORM, {"answers": {}})
ANSWERS = {
    "name": 'Ann "A" <!here>',
    "age": "1.50",
    "place": "-1.260 36.79 0 5",
    "seen": "2026-03-02T23:15:00+00:00",
    "water": ["tap", "well"],
    "members": [{"who": "Bo"}, {}],
}


def pieces(source, format="text", answers=ANSWERS):
    revision = replace(EMPTY, answers=answers)
    return workers.fill(Template("body", source, format), revision, "created", ExampleLinks(), None, {})


def filled(*arguments):
    return "".join(piece.text for piece in pieces(*arguments))


def save(source, format="json", **more):
    template = Template("body", source, format, **more)
    keys = named_questions(template, [FORM])
    try_out(template, FORM, None, keys)
    return keys


MARKS = [
    '"',
    "'",
    "\\",
    "{{ 1 }}",
    "]]>",
    "<",
    "&",
    "=",
    "/",
    "..",
    ".",
    "?",
    "#",
    "%2F",
    "+",
    "@",
    "\r\n",
    "\0",
    "-->",
]
texts = st.lists(
    st.sampled_from(MARKS) | st.text(st.characters(codec="utf-8"), max_size=3), min_size=1, max_size=5
).map("".join)
numbers = st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,25})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)
any_answers = st.fixed_dictionaries(
    {},
    optional={
        "name": texts,
        "age": numbers,
        "members": st.lists(st.fixed_dictionaries({}, optional={"who": texts}), min_size=1, max_size=3),
    },
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(any_answers)
def test_a_body_is_well_formed_and_holds_exactly_the_answers(answers):
    name, age = answers.get("name"), answers.get("age")
    members = [each.get("who") for each in answers.get("members", ())]

    source = """{"in": "\\"\\\\{{ answers.name }}!", "out": {{ answers.name }}, "age": {{ answers.age }},
      "all": {{ answers.members }},
      "each": [{% for m in answers.members %}{{ m.who }}{% if not loop.last %},{% endif %}{% endfor %}]}"""
    digits = {"parse_int": lambda text: ("number", text), "parse_float": lambda text: ("number", text)}
    assert json.loads(filled(source, "json", answers), **digits) == {
        "in": f'"\\{name or ""}!',
        "out": name,
        "age": age and ("number", age),
        "all": answers.get("members"),
        "each": members,
    }

    source = """<r a="{{ answers.name }}" b='{{ answers.name }}'><n>{{ answers.name }}</n>
      <n><![CDATA[{{ answers.name }}]]></n><n>{{ answers.age }}</n>
      {% for m in answers.members %}<n>{{ m.who }}</n>{% endfor %}</r>"""
    root = ElementTree.fromstring(filled(source, "xml", answers))
    held = [*root.attrib.values(), *(each.text or "" for each in root)]
    assert held == [fit_for_xml(each or "") for each in (name, name, name, name, age, *members)]

    source = "name={{ answers.name }}\n&age={{ answers.age }}{% for m in answers.members %}&m={{ m.who }}{% endfor %}"
    expected = [("name", name or ""), ("age", age or ""), *(("m", each or "") for each in members)]
    assert parse_qsl(filled(source, "form", answers), keep_blank_values=True, strict_parsing=True) == expected


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(texts)
@example("; a")
@example("..;")
def test_no_answer_changes_the_host_or_depth_of_a_url(name):
    source = "https://example.org/a/{{ answers.name }}/b?q={{ answers.name }}&r=1"
    if name in ("", ".", ".."):
        with pytest.raises(BadSegment):
            filled(source, "url", {"name": name})
        return
    parts = urlsplit(filled(source, "url", {"name": name}))
    assert (parts.netloc, parts.fragment) == ("example.org", "")
    assert list(map(unquote, parts.path.split("/"))) == ["", "a", name, "b"]
    assert parse_qsl(parts.query) == [("q", name), ("r", "1")]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ answers.age }}, {{ answers.age * 2 }}, {{ answers.age > 1 }}", "1.50,3.0,true"),
        ("{{ answers.items }}, {{ answers.items + 1 }}, {{ answers.items > 1 }}", "null,null,false"),
        ("{{ answers.items | upper }}, {{ answers.items | int }}, {{ answers.items | int(0) }}", "null,null,0"),
        ('{{ submission.by | default("x") }}, {{ answers.items is none }}, {{ "a" ~ submission.by }}', '"x",true,"a"'),
        ("{{ answers.place | lat }}, {{ answers.place | lon }}, {{ answers.items | lat }}", "-1.260,36.79,null"),
        (
            '{{ answers.seen | date("%d/%m %Hh", "Africa/Lagos") }}, {{ answers.seen | date }}',
            '"03/0300h","2026-03-02"',
        ),
        ("{{ answers.name | slack }}", '"Ann\\"A\\"&lt;!here&gt;"'),
        (
            '{{ texts.water }}, "{{ answers.water }}", {{ texts.water | join("+") }}',
            '["Piped","Dugwell"],"tap,well","Piped+Dugwell"',
        ),
        ('{{ answers.members | join("+", attribute="who") }}, {{ [2, answers.items, 1] | sum }}', '"Bo",3'),
        (
            "{{ [answers.items, 2] | max }}, {{ answers.items | join }}, {{ answers.name[:3] | join('+') }}",
            '2,"","Ann"',
        ),
        ("{{ answers.water | tojson }}, {{ answers.name | safe }}", '["tap","well"],"Ann\\"A\\"<!here>"'),
        ('{{ answers.members | map(attribute="who") }}, {{ answers.members[5].who }}', '["Bo",null],null'),
        ('{% macro pair(v) %}{"v": {{ v }}}{% endmacro %}{{ pair(answers.age) }}', '{"v":1.50}'),
        ('{% set t %}"{{ answers.age }}" m{% endset %}{{ t }}', '"\\"1.50\\"m"'),
        ('"{% filter upper %}{{ answers.name }}{% endfilter %}"', '"ANN\\"A\\"<!HERE>"'),
        (
            "{% set n = namespace(c=0) %}{% for k in answers.items() %}{% set n.c = n.c + 1 %}{% endfor %}{{ n.c }}",
            "6",
        ),
        (
            '{{ answers.name.split(" ")[0] }}, {{ answers.items.split(" ")[0] }}, {{ answers.items[:2] }}',
            '"Ann",null,null',
        ),
        (
            "{{ answers.__class__ }}, {{ ''.__class__.__mro__ }}, {{ range.__self__ }}, {{ cycler.__init__ }}",
            "null,null,null,null",
        ),
    ],
)
def test_values_in_json(source, expected):
    assert filled(f"[{source}]", "json").replace(" ", "") == f"[{expected}]"


def test_the_largest_submission_fits_the_budget():
    members = [{"who": f"member {number:>30}"} for number in range(100_000)]
    assert json.loads(filled("{{ answers }}", "json", {"members": members})) == {"members": members}


def test_a_type_that_escapes_for_itself_is_told_which_pieces_are_values():
    assert pieces("a/{{ answers.name }}/b", "path", {"name": "x/y"}) == [("a/", False), ("x/y", True), ("/b", False)]
    assert filled("{% if answers.name %}named{% else %}other{% endif %}", "path") == "named"


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in range(10 ** 12) %}{% endfor %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{{ 'x' * 10 ** 10 }}",
        "{% for a in range(99999) %}{{ 'x' * 9999 }}{% endfor %}",
        "{% set n = namespace(s='x') %}{% for a in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{{ 'x' | center(10 ** 10) }}",
        "{{ [[[[1] * 999] * 999] * 999] * 999 }}",
    ],
)
def test_a_template_over_its_budget_fails_and_the_next_one_works(source):
    with pytest.raises(OverBudget, match=r"^body: "):
        filled(source)
    assert filled("{{ answers.age }}") == "1.50"


@pytest.mark.parametrize(
    ("source", "format", "message"),
    [
        ("{\n{{ answers.name }\n}", "json", "line 2: unexpected"),
        ("\n{{ answers.nmae }}", "json", 'line 2: there is no question "nmae". Did you mean "name"'),
        ("{% for m in answers.members %}\n{{ m.whom }}{% endfor %}", "text", 'line 2: there is no question "whom"'),
        ("{{ answers.who }}", "text", 'in the repeat "members"'),
        ("{{ name }}", "text", "Write answers.name"),
        ("{{ submission.numbr }}", "text", 'Did you mean "number"'),
        ("{% if false %}\n{{ 1 | nope }}{% endif %}", "text", 'line 2: there is no filter "nope"'),
        ("{% include '/etc/hostname' %}", "text", "cannot use include"),
        ("{{ '{0.__class__}'.format(1) }}", "text", "no method format"),
        ("\n{{ answers.name + 1 }}", "text", "line 2: a value does not fit"),
        ("{{ answers.seen | date(zone='Mars') }}", "text", "needs a time zone"),
        ('{\n"a": 1\n"b": 2}', "json", "line 3: this is not well-formed JSON"),
        ("[{% for m in answers.members %}\n{}{% endfor %}]", "json", "line 2: this is not well-formed JSON"),
        ('{"a": 1,\n{% if answers.name %}"b": 2{% endif %}}', "json", "with no question answered, this is not"),
        ('"\\{{ answers.name }}"', "json", "cannot follow a backslash"),
        ("<a>\n<b></a>", "xml", "line 2: this is not well-formed XML: mismatched tag"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?><a/>', "xml", "sent as UTF-8"),
        ("<a {{ answers.name }}/>", "xml", "between tags"),
        ("<a><!-- {{ answers.name }} --></a>", "xml", "between tags"),
        ("/a{% if answers.name %}/b{% endif %}", "url", "but not {% %}"),
        pytest.param("{{" + "(" * 999 + "1" + ")" * 999 + "}}", "text", "too deeply nested", id="nested"),
    ],
)
def test_saving_refuses_a_bad_template_and_names_the_place(source, format, message):
    with pytest.raises(BadContent, match=r"^body: ") as refusal:
        save(source, format)
    assert message in str(refusal.value)


def test_saving_finds_the_questions_that_a_template_names():
    source = "{% for m in answers.members %}{{ m.who }}{% endfor %}{{ texts['water'] }}{{ answers.get('age') }}"
    assert list(save(source, "text")) == ["members", "who", "water", "age"]
    with pytest.raises(BadContent, match="deletion cannot use answers"):
        save(source, "text", has_answers=False)
