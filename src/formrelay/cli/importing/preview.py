"""Takes files the way a server would, from form to payload, but stores nothing."""

import hashlib
import mimetypes
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from msgspec.structs import replace

from formrelay.app.forms.lookups import missing_column, under_option_keys
from formrelay.base import exact_json
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, FormrelayError, quoted, suggestion
from formrelay.base.limits import Limits
from formrelay.cli.importing.inputs import Entry, InputReader, Unreadable
from formrelay.formats.form_file import keep_keys, read_form_file
from formrelay.formats.kobo import read_kobo_record
from formrelay.formats.record import Record
from formrelay.formats.spreadsheets.data_model import read_data_model
from formrelay.formats.surveyjs import read_result
from formrelay.formats.xforms.instance import parse_instance, read_instance
from formrelay.formats.xforms.own_time import with_own_time
from formrelay.forms.answers import LookedUp, Revision
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.conditions import matches, parse_condition
from formrelay.forms.label import bind_label
from formrelay.forms.model import Form, Question
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.question_names import AllQuestions
from formrelay.forms.submission import read_submission
from formrelay.forms.uploads import Upload
from formrelay.payloads.links import ExampleLinks
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.sender import build_payload

_LIMITS = Limits()


class ModelFile(NamedTuple):
    path: Path
    id_column: str | None
    name_pattern: str | None


class Model(NamedTuple):
    id: int
    columns: tuple[str, ...]
    objects: dict[str, LookedUp]


@contextmanager
def _at(place: object) -> Iterator[None]:
    try:
        yield
    except FormrelayError as error:
        raise BadContent(f"{place}: {error}") from None


def _upload(path: Path) -> Upload:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Upload(path.name, mimetypes.guess_type(path.name)[0], path.stat().st_size, digest, path)


def load_models(files: Mapping[str, ModelFile], encoding: str | None) -> dict[str, Model]:
    models = {}
    for number, (key, (path, id_column, pattern)) in enumerate(files.items(), 1):
        try:
            table = read_data_model(
                path.read_bytes(), id_column=id_column, name_pattern=pattern, encoding=encoding, limits=_LIMITS
            )
            models[key] = Model(number, table.columns, {each["id"]: each for each in table.objects})
        except FormrelayError as error:
            # The message names the flags of `model add`.
            message = str(error).replace("--id", "--model-id").replace("--name", "--model-name")
            raise BadContent(f"{path}: {message}") from None
    return models


def load_form(path: Path, media: Sequence[Path], language: str | None, models: Mapping[str, Model]) -> Form:
    def bound(question: Question) -> Question:
        if question.model is None:
            return replace(question, questions=tuple(map(bound, question.questions)))
        place = f"Question {quoted(question.key)} uses the data model {quoted(question.model)}"
        if (model := models.get(question.model)) is None:
            raise BadContent(f"{place}. Give it with --model {question.model}=FILE.")
        if column := missing_column(question, model.columns):
            raise BadContent(f"{place}, which has no column {quoted(column)}.{suggestion(column, model.columns)}")
        return replace(question, model_id=model.id)

    with _at(path):
        uploads = [_upload(medium) for medium in media]
        file = read_form_file(
            path.read_bytes(), filename=path.name, key=None, language=language, media=uploads, limits=_LIMITS
        )
        form = keep_keys(file.form, None)
        return bind_label(
            number_form(replace(form, questions=tuple(map(bound, form.questions))), IssuedNumbers()), None
        )


class Preview:
    def __init__(self, form: Form, models: Mapping[str, Model], when: str, options: PayloadOptions) -> None:
        self._form = form
        self._models = models
        self._condition = parse_condition(when, form, _LIMITS)
        only = options.only and AllQuestions([form]).stable_keys(options.only, "--only")
        self._options = replace(options, only=only)

    def read(self, reader: InputReader, path: Path) -> Iterator[Revision]:
        def entries() -> Iterator[Entry | Unreadable]:
            with _at(path):
                yield from reader.read(path)

        number = 0
        for number, entry in enumerate(entries(), 1):
            with _at(entry.place):
                if isinstance(entry, Unreadable):
                    raise BadContent(entry.detail)
                yield self._first_revision(number, self._record(entry))
        if not number:
            raise BadContent(f"{path}: It holds no records.")

    def matches(self, revision: Revision) -> bool:
        return matches(self._condition, revision)

    def payload(self, revision: Revision) -> bytes:
        return build_payload(revision, "created", self._options, ExampleLinks(), _LIMITS)

    def _record(self, entry: Entry) -> Record:
        form, parts = self._form, [_upload(path) for path in entry.files]
        if entry.kind == "instance":
            return read_instance(with_own_time(parse_instance(entry.body, _LIMITS), form), form, parts, None)
        document = exact_json.decode(entry.body, _LIMITS)
        if entry.kind in ("kobo", "surveyjs"):
            return (read_kobo_record if entry.kind == "kobo" else read_result)(document, form)
        is_row = entry.kind == "row"
        sent = read_submission(document, is_row=is_row)
        checker = AnswerChecker(form, self._find_object, parts, is_row=is_row)
        answers = checker.check(sent.answers, completed=sent.completed)
        return Record(answers, key=sent.key, by=sent.by, submitted_at=sent.submitted_at, completed=sent.completed)

    def _find_object(self, question: Question, wanted: str) -> LookedUp | None:
        found = self._models[question.model or ""].objects.get(unicodedata.normalize("NFC", wanted.strip()))
        return found and under_option_keys(question, found)

    def _first_revision(self, number: int, record: Record) -> Revision:
        return Revision(
            form=self._form,
            form_id=1,
            respondent_id=number,
            submission_id=str(UUID(int=number - 1)),
            key=record.key,
            submitted_at=Clock().now() if record.submitted_at is None else record.submitted_at,
            by=record.by,
            number=1,
            completed=record.completed,
            answers=record.answers,
        )
