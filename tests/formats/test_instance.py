import pytest

from formrelay.base.errors import BadContent, TooLarge
from formrelay.base.limits import Limits
from formrelay.formats.merging import Filled
from formrelay.formats.record import Record, record_fingerprint, reuse_stored_files
from formrelay.formats.xforms.instance import parse_instance, read_instance
from formrelay.forms.answers import files_in
from formrelay.forms.fields import flatten
from formrelay.forms.uploads import Upload
from tests.support.example import example_form
from tests.support.field_forms import YES_NO, fill_in, form_of, publish, values, xform, xlsform

PHOTOS = "<front>a.jpg</front><kids><photo>b.jpg</photo></kids>"


@pytest.fixture(scope="module")
def form():
    return form_of(
        """
        note|hello|Hello
        integer|age|Age
        select_one yn|one|One
        select_multiple yn|many|Many
        rank yn|order|Order
        image|front|Front
        begin group|home|Home
        text|street|Street
        end group
        begin repeat|kids|Kids
        text|kid|Kid
        image|photo|Photo
        begin repeat|shots|Shots
        text|shot|Shot
        end repeat
        end repeat
        """,
        choices=YES_NO,
    )


def photo(name, content=b"pixels"):
    return Upload.of(name, "image/jpeg", content)


def test_the_roots_name_and_namespaces_do_not_matter(form):
    data = b"""<x:any xmlns:x="urn:a" xmlns:m="urn:b" id="visit" version="9"><x:age>007</x:age>
        <m:meta><m:instanceID>any text</m:instanceID><m:deprecatedID>old</m:deprecatedID></m:meta></x:any>"""
    instance = parse_instance(data, Limits())
    record = read_instance(instance, form, (), None)
    assert (instance.form_key, instance.version, record.answers) == ("visit", "9", {"age": "007"})
    assert (record.key, record.instance_id, record.deprecated_id) == ("any text", "any text", "old")


def test_without_an_instance_id_there_is_no_key(form):
    assert fill_in(form, "<age>1</age><meta><instanceID/></meta>").key is None


def test_what_does_not_fit_is_kept_and_undeclared_answers_come_last(form):
    record = fill_in(form, "<g><pet>cat</pet></g><order>no yes</order><many>x no yes</many><one>?</one><age>old</age>")
    assert list(record.answers.items()) == [
        ("age", "old"),
        ("one", "?"),
        ("many", ["yes", "no", "x"]),
        ("order", ["no", "yes"]),
        ("pet", "cat"),
    ]


def test_bookkeeping_notes_and_blanks_are_no_answers(form):
    fields = "<formhub><uuid>1</uuid></formhub><meta><audit>a.csv</audit></meta><hello>Hi</hello><age> </age>"
    assert fill_in(form, fields + "<__version__>v1</__version__>").answers == {}


def test_repeats_nest_and_an_empty_entry_keeps_its_place(form):
    record = fill_in(form, "<kids/><kids><kid>Ana</kid><shots><shot>TB</shot></shots><new>1</new></kids>")
    assert record.answers == {"kids": [{}, {"kid": "Ana", "shots": [{"shot": "TB"}], "new": "1"}]}


def test_unanswered_questions_count_in_recognising_a_renamed_group():
    form = form_of("begin group|mother|M\nnote|tip|T\ntext|name|N\ntext|age|A\nend group")
    assert fill_in(form, "<child><toy/><age>3</age></child>").answers == {"child/age": "3"}
    assert fill_in(form, "<mum><tip/><name/><age>30</age></mum>").answers == {"age": "30"}


def test_an_answer_finds_its_question_in_a_renamed_group(form):
    assert fill_in(form, "<house><street>Main</street></house>").answers == {"street": "Main"}
    nested = form_of("begin group|home|H\nbegin repeat|kids|K\ntext|kid|K\nend repeat\nend group")
    record = fill_in(nested, "<house><kids><kid>A</kid></kids><kids><kid>B</kid></kids></house>")
    assert record.answers == {"kids": [{"kid": "A"}, {"kid": "B"}]}


@pytest.mark.parametrize(
    ("fields", "answers"),
    [
        ("<home><age>3</age></home>", {"home/age": "3"}),
        ("<child><age>3</age></child>", {"child/age": "3"}),
        ("<street>Dock</street>", {"/street": "Dock"}),
        ("<work><street>Dock</street><boss>Bo</boss></work>", {"work/street": "Dock", "boss": "Bo"}),
        ("<a><street>A</street></a><b><street>B</street></b>", {"a/street": "A", "b/street": "B"}),
        ("<a><street>A</street></a><a><street>B</street></a>", {"a/street": "A", "a[2]/street": "B"}),
        ("<goats><kid>Billy</kid></goats>", {"goats/kid": "Billy"}),
        ("<farm><kids><kid>Billy</kid></kids></farm>", {"farm/kids/kid": "Billy"}),
    ],
)
def test_a_dropped_question_is_never_taken_for_its_namesake(form, fields, answers):
    assert fill_in(form, fields).answers == answers


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("pine red oak", ["red oak", "pine"]),
        ("red oak", ["red oak"]),
        ("red oak tree", ["red", "oak tree"]),
        ("elm red oak red", ["red oak", "red", "elm"]),
    ],
)
def test_a_choice_may_hold_spaces(text, keys):
    trees = Upload.of("trees.csv", None, b"name,label\nred oak,A\npine,B\nred,C\noak tree,D\n")
    form = publish(xlsform("type|name|label\nselect_multiple_from_file trees.csv|trees|T"), media=[trees]).form
    assert fill_in(form, f"<trees>{text}</trees>").answers == {"trees": keys}


def test_parts_of_one_name_go_to_its_answers_in_order_in_any_unicode_form(form):
    parts = [photo("e\u0301.jpg", content) for content in (b"1", b"22", b"333")]
    record = fill_in(form, "<front>é.jpg</front>" + "<kids><photo>é.jpg</photo></kids>" * 2, parts)
    assert ([file["size"] for file in files_in(form, record.answers)], record.unnamed_files) == ([1, 2, 3], ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("&#55357;&#56908; &#xD83D;&#xde4c;", "🙌 🙌"),
        ("a\x0bb&#0;&#x1F;&#65535;", "a\ufffdb\ufffd\ufffd\ufffd"),
        ("&#55357;&#60;&amp;#1;<![CDATA[&#1;\x01]]>", "\ufffd<&#1;&#1;\ufffd"),
    ],
)
def test_characters_that_xml_forbids_do_not_cost_the_record(form, written, read, encoding):
    instance = parse_instance(f"<data><age>{written}</age></data>".encode(encoding), Limits())
    assert read_instance(instance, form, (), None).answers == {"age": read}


def test_a_namesake_never_takes_the_place_of_the_question_at_its_path(form):
    record = fill_in(form, "<work><street>Dock</street></work><home><street/></home><age>1</age><age>2</age>")
    assert record.answers == {"age": "1", "work/street": "Dock", "age[2]": "2"}


def test_every_entry_of_an_undeclared_repeat_is_kept(form):
    record = fill_in(form, "<pets><pet>cat</pet></pets><pets><pet>dog</pet></pets>")
    assert record.answers == {"pet": "cat", "pets[2]/pet": "dog"}


def test_every_type_of_a_json_form_keeps_the_text_that_it_is_given():
    form = example_form()
    record = fill_in(form, "".join(f"<{each.key}>for-{each.key}</{each.key}>" for each in form.reading_order))
    items = list(flatten(form, record.answers))
    shown = {field.option.key if field.type == "RANK" else field.value for item in items for field in item.fields}
    assert shown == {f"for-{each.key}" for each in form.reading_order}


def test_by_is_the_username_else_the_device(form):
    assert fill_in(form, "<g><username>ana</username></g>", device_id="collect:1").by == "ana"
    assert fill_in(form, "<username/>", device_id="collect:1").by == "collect:1"


def test_a_named_file_that_did_not_come_is_still_an_answer(form):
    front, audit = photo("a.jpg"), Upload.of("audit.csv", "text/csv", b"event")
    record = fill_in(form, PHOTOS, [front, audit, Upload.of("*isIncomplete*", None, b"yes")])
    assert files_in(form, record.answers) == [front.as_answer(), {"name": "b.jpg", "type": "image/jpeg", "size": None}]
    assert (record.uploads, record.unnamed_files) == ((front,), (audit,))
    assert values(form, record) == ["a.jpg", "b.jpg"]


def test_pieces_share_a_fingerprint_on_any_version_and_other_answers_do_not(form):
    fingerprint = record_fingerprint(fill_in(form, PHOTOS, [photo("a.jpg")]))
    assert record_fingerprint(fill_in(form_of("text|other|Other"), PHOTOS)) == fingerprint
    assert record_fingerprint(fill_in(form, PHOTOS + "<age>1</age>")) != fingerprint


def test_the_fingerprint_of_any_other_record_knows_files_by_name():
    first, again, other = (Record({"f": [photo(name).as_answer()]}) for name in ("a.jpg", "a.jpg", "b.jpg"))
    assert record_fingerprint(first) == record_fingerprint(again) != record_fingerprint(other)


def test_stored_files_are_carried_into_a_record_that_still_names_them(form):
    front, second, retaken = photo("a.jpg"), photo("b.jpg"), photo("a.jpg", b"better")
    stored = Filled(form, {"front": [front.as_answer(), photo("dropped.jpg").as_answer()]})

    def carried(*parts):
        return files_in(form, reuse_stored_files(Filled(form, fill_in(form, PHOTOS, parts).answers), stored))

    assert carried(second) == carried(second, photo("a.jpg")) == [front.as_answer(), second.as_answer()]
    assert carried(retaken)[0] == retaken.as_answer()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not well-formed"),
        (b"<data><a></data>", "line 1"),
        (b'<!DOCTYPE d [<!ENTITY e "x">]><d><a>&e;</a></d>', "DOCTYPE"),
        (b"<a>" * 101 + b"</a>" * 101, "--max-nesting"),
        (b"<a>" + b"x" * 2000 + b"</a>", "--max-answers-bytes"),
        (xform("<a/>"), "blank form"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_instance_is_refused_with_the_cause(data, message):
    with pytest.raises((BadContent, TooLarge), match=message):
        parse_instance(data, Limits(answers_bytes=1000))
