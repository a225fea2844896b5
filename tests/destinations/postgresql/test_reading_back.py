"""Every answer can be read back from the tables, with no knowledge but `T__columns` and `_extra`."""

import random
from collections import defaultdict
from contextlib import closing, suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from hypothesis import given, settings
from msgspec.structs import replace

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.cli.importing.inputs import InputReader
from formrelay.cli.importing.preview import Preview, load_form
from formrelay.destinations.types.postgresql import writing
from formrelay.forms.model import Form, Question
from formrelay.payloads.links import ExampleLinks
from formrelay.payloads.made_up import made_up_revision
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.simple import simple_answers
from tests.support import generated
from tests.support.samples import ENCRYPTED, public_forms


def leaves(value):
    if isinstance(value, dict) and "url" in value and "size" in value:
        yield value["url"] or value["name"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield value.replace("\0", "\ufffd") if isinstance(value, str) else value


def is_in(answer, cell):
    with suppress(ValueError, ArithmeticError, TypeError):
        match cell:
            case datetime():
                read = datetime.fromisoformat(answer.strip())
                return read.replace(tzinfo=read.tzinfo or UTC) == cell
            case date():
                return date.fromisoformat(answer.strip()) == cell
            case time():
                return time.fromisoformat(answer.strip()).replace(tzinfo=None) == cell
            case Decimal():
                return Decimal(answer) == cell
            case str():
                return f"\n{answer}\n" in f"\n{cell}\n"
    return answer == cell


async def write_and_read_back(server, warehouse, revisions, name):
    revisions = [replace(each, submission_id=str(UUID(int=n)), form_version=1) for n, each in enumerate(revisions)]
    results = await warehouse.send(server, [("created", each) for each in revisions], table=name)
    assert [(result.verdict, result.error) for result in results] == [("delivered", None)] * len(revisions)
    questions = {row[:2]: row[2] for row in warehouse(f"SELECT * FROM {name}__columns")}
    held = defaultdict(list)
    for table in {table for table, _ in questions} | {name}:
        for row in warehouse.dicts(f"SELECT * FROM {table}"):
            values = [(questions[table, column], row[column]) for column in row if (table, column) in questions]
            for key, value in (*values, *(row.get("_extra") or {}).items()):
                for leaf in leaves(value):
                    held[row["_id"], row.get("_path", ""), key].append(leaf)

    def check(level, answers, submission_id, path):
        for key, value in answers.items():
            question = level.questions[level.question_positions[key]] if key in level.question_positions else None
            for index, entry in enumerate(value if question and question.type == "REPEAT" else (), 1):
                check(question, entry, submission_id, f"{path}/{key}[{index}]".removeprefix("/" * (not path)))
            cells = held.pop((submission_id, path, key.replace("\0", "\ufffd")), [])
            for answer in () if question and question.type == "REPEAT" else leaves(value):
                assert any(is_in(answer, cell) for cell in cells), (name, path, key, answer, cells)

    for each in revisions:
        check(each.form, simple_answers(each.form, each.answers, ExampleLinks()), each.submission_id, "")
    assert not held


async def test_every_public_form_and_record(server, warehouse):
    paths, records = public_forms(), 0
    for number, path in enumerate(each for each in paths if each.name not in ENCRYPTED):
        form = load_form(path, sorted(path.parent.glob("*.csv")), None, {})
        revisions = [made_up_revision(form, 1, 0)]
        for other in sorted({*path.parent.rglob("*.xml"), *path.parent.rglob("*.json")} - {*paths}):
            # A folder may hold records of its other forms, and files that are there to be refused.
            with suppress(BadContent), closing(InputReader(form, Limits(), None, None, None, None)) as reader:
                revisions += Preview(form, {}, "", PayloadOptions()).read(reader, other)
        records += len(revisions) - 1
        await write_and_read_back(server, warehouse, revisions, f"form{number}")
    assert records > 80


async def test_generated_forms_with_untidy_answers(server, warehouse):
    made = []
    settings(max_examples=30)(given(generated.revisions(untidy=True))(lambda revision: made.append(revision)))()
    for number, revision in enumerate(made):
        await write_and_read_back(server, warehouse, [revision], f"form{number}")


async def test_copy_stores_what_single_statements_store(server, warehouse, monkeypatch):
    texts = ["null", "NULL", "", 'a,"b"', "\\", '\\"', "\\n\\u0000", "\n\\.\n", "\r\t\b\f\x01\0\u2028😀", "{x}", "],["]
    form = Form("f", "F", (Question("text", "SINGLE_LINE", "T"), Question("list", "CHECKBOX", "L")))
    answers = [{"text": text, "list": [text, "x"], text + "?": text} for text in texts] + [{"list": []}]
    made = [[replace(made_up_revision(form, 1, 0), answers=each) for each in answers]]
    settings(max_examples=15)(given(generated.revisions(untidy=True))(lambda revision: made.append([revision])))()
    for number, revisions in enumerate(made):
        await write_and_read_back(server, warehouse, revisions, f"single{number}")
        with monkeypatch.context() as patch:
            patch.setattr(writing, "_FEWEST_COPIED", 1)
            patch.delattr(writing, "_pipeline")  # so that a failed COPY cannot pass unnoticed
            await write_and_read_back(server, warehouse, revisions, f"copied{number}")
        single, copied = (
            warehouse(f"SELECT t::text FROM {way}{number} t ORDER BY _id") for way in ("single", "copied")
        )
        assert copied == single


async def test_three_thousand_questions_with_the_answers_that_take_most_room(server, warehouse):
    pick = random.Random(1)
    inputs = ["text"] * 1500 + pick.choices(["text", "number", "date", "time", "datetime", "geo"], k=1500)
    form = Form("f", "F", tuple(Question(f"q{n}", "SINGLE_LINE", "Q", input=each) for n, each in enumerate(inputs)))
    made_up = made_up_revision(form, 1, 0)
    revisions = []
    for length in (20, 23, 400):
        texts = (each.key for each in form.questions if each.input in ("text", "number"))
        answers = {key: "".join(pick.choices("123456789", k=length)) for key in texts}
        revisions.append(replace(made_up, answers=made_up.answers | answers, key="k" * 23, by="b" * 23))
    await write_and_read_back(server, warehouse, revisions, "wide")


async def test_keys_in_any_script_of_any_length_or_full_of_sql(server, warehouse):
    keys = ['a"; DROP TABLE t; --', "it's", "%s $1 {x}", "back\\u0000", "nul\0", "_id", "ctid", "Name", "name", "İß"]
    keys += ["名前", "الاسم", "😀", "😁", "न" * 3000, "न" * 3000 + "x", "2", "columns", "x y"]
    keys += warehouse.column("SELECT word FROM pg_get_keywords() WHERE word <> 'name' AND word <> 'columns'")
    boxes = tuple(Question(key, "SINGLE_LINE", key) for key in keys)
    repeats = tuple(
        Question(f"{key} ", "REPEAT", key, questions=(Question(f"in {key}", "SINGLE_LINE", key),))
        for key in keys[:19]
        if "\0" not in key and len(key) < 100
    )
    made_up = made_up_revision(Form("f", "F", boxes + repeats), 1, 0)
    answers = made_up.answers | {key: f"{key}\t\\N\r\n\\\0" for key in [*keys, "un\0declared"]}
    await write_and_read_back(server, warehouse, [replace(made_up, answers=answers)], "t")
    for table, columns in warehouse("SELECT table_name, string_agg(column_name, ', ') FROM t__columns GROUP BY 1"):
        assert None not in warehouse(f"SELECT {columns} FROM {table}")[0]  # no name needs quotes

    long_key = "".join(random.Random(1).choices("abcdefghijklmnopqrstuvwxyz", k=9000))
    long = made_up_revision(Form("f", "F", (Question(long_key, "REPEAT", "R", questions=boxes[:1]),)), 1, 0)
    assert [result.verdict for result in await warehouse.send(server, [("created", long)], table="u")] == ["delivered"]
