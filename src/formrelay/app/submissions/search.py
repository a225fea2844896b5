"""Finding submissions by words, a condition and their time; finding a choice or an object among very many.

No index can answer a condition, so a search reads. Each call reads for a bounded time and says where it stopped.
"""

import re
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

import msgspec
from msgspec import Struct

from formrelay.app.access import Caller, find_form
from formrelay.app.forms.lookups import find_object
from formrelay.base.errors import NotFound, quoted
from formrelay.base.limits import Limits
from formrelay.forms.answers import LookedUp, Revision
from formrelay.forms.conditions import Condition, matches, parse_condition
from formrelay.forms.model import Column, Option, Question
from formrelay.forms.period import Period
from formrelay.reports.search import WordSearch
from formrelay.reports.summary import Summary, summarise, summary_questions
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import forms, scans
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.scans import Undecoded

_SUGGESTIONS = 20
_PLACE = re.compile(r"([0-9a-f]{2})+")


class Wanted(Struct, frozen=True):
    words: str = ""
    condition: str = ""
    period: Period = Period()


class Found(Struct, frozen=True):
    questions: list[Question]  # what each summary's cells answer
    rows: list[Summary]
    looked_at: int  # how many submissions
    stopped_at: Summary | None  # the last that was looked at, if there are older ones


class Counted(Struct, frozen=True):
    matches: int
    continue_after: int | None  # if time ran out


class Suggestions(Struct, frozen=True):
    found: list[tuple[str, str]]  # keys or ids, each with its text
    more: bool = False  # there are more matches than these
    looked_at: int = 0
    continue_at: str | None = None  # where to continue, if time ran out


class Filter(Struct, frozen=True):
    form_id: int
    version: int  # the newest
    words: WordSearch
    condition: Condition
    period: Period
    submission_id: str

    @classmethod
    def of(cls, tx: Transaction, stored: StoredForm, wanted: Wanted, limits: Limits) -> "Filter":
        condition = Condition()
        if wanted.condition:
            newest, *earlier = forms.definitions(tx, stored)
            condition = parse_condition(wanted.condition, newest, limits, earlier)
        words = WordSearch(wanted.words)
        return cls(stored.id, stored.version, words, condition, wanted.period, wanted.words.strip().lower())

    def match(self, tx: Transaction, row: Undecoded) -> Revision | None:
        is_named = row.submission_id == self.submission_id or row.respondent_id == self.words.number
        by_words = bool(self.words) and not is_named
        if by_words:
            stored = f"{row.respondent_id}\n{row.answers.decode()}\n{msgspec.json.encode((row.key, row.by)).decode()}"
            form = forms.definition(tx, self.form_id, row.form_version)
            if not self.words.may_be_in_answers(form, row.form_version, stored):
                return None
        revision = row.decode(tx, self.form_id)
        passes = matches(self.condition, revision) and (not by_words or self.words.are_in_revision(revision))
        return revision if passes else None


class Search:
    def __init__(self, store: Store, limits: Limits) -> None:
        self.seconds_per_call = 0.07
        self._store = store
        self._read = partial(store.database.read, slow=True)
        self._limits = limits

    async def count(self, caller: Caller, form_name: str, period: Period) -> int:
        """Count the submissions in a period. All of a form's are counted only to one more than `scans.MOST_COUNTED`."""
        count = scans.count_some if period == Period() else partial(scans.count, period=period)
        return await self._read(lambda tx: count(tx, find_form(tx, caller, form_name).id))

    async def submissions(self, caller: Caller, form_name: str, wanted: Wanted, after: int | None, limit: int) -> Found:
        """Find matching submissions, newest first by their time, that follow the one with the RespondentID `after`."""

        def find(tx: Transaction) -> Found:
            criteria = Filter.of(tx, find_form(tx, caller, form_name), wanted, self._limits)
            questions = summary_questions(forms.definition(tx, criteria.form_id, criteria.version))
            rows: list[Summary] = []
            walk, deadline, looked_at = scans.by_time(tx, criteria.form_id, wanted.period, after), self._deadline(), 0
            for looked_at, row in enumerate(walk, 1):
                if revision := criteria.match(tx, row):
                    rows.append(summarise(revision, questions))
                if (len(rows) == limit or time.perf_counter() > deadline) and next(walk, None):
                    return Found(questions, rows, looked_at, summarise(row.decode(tx, criteria.form_id), ()))
            return Found(questions, rows, looked_at, None)

        return await self._read(find)

    async def count_matches(self, caller: Caller, form_name: str, wanted: Wanted, after: int) -> Counted:
        """Count the matches that follow the submission with the RespondentID `after`."""

        def count(tx: Transaction) -> Counted:
            criteria = Filter.of(tx, find_form(tx, caller, form_name), wanted, self._limits)
            found, deadline = 0, self._deadline()
            for row in scans.by_time(tx, criteria.form_id, wanted.period, after):
                found += criteria.match(tx, row) is not None
                if time.perf_counter() > deadline:
                    return Counted(found, row.respondent_id)
            return Counted(found, None)

        return await self._read(count)

    async def suggest(
        self, caller: Caller, form_name: str, version: int, key: str, column: str | None, text: str, after: str
    ) -> Suggestions:
        """Find text among the options of a question or of one of its columns, or among the objects that it looks up."""

        def find(tx: Transaction) -> Suggestions:
            question = forms.definition(tx, find_form(tx, caller, form_name).id, version).by_key.get(key)
            if question is None:
                raise NotFound(f"There is no question {quoted(key)}.")
            if question.model is not None:
                return self._objects(tx, question, text, bytes.fromhex(after if _PLACE.fullmatch(after) else ""))
            return _choices(_parts(question, column), text)

        return await self._read(find)

    def _deadline(self) -> float:
        return time.perf_counter() + self.seconds_per_call

    def _objects(self, tx: Transaction, question: Question, text: str, after: bytes) -> Suggestions:
        """Find objects of a data model. An id is found by its index; other text is looked for in every column."""
        words, deadline, looked_at = WordSearch(text), self._deadline(), 0
        exact = None if after else find_object(tx, question, text)
        found = {exact["id"]: exact["name"]} if exact else {}
        for looked_at, (place, stored) in enumerate(scans.objects(tx, question.model_id, after), 1):
            if words.may_be_in_json(stored.decode()):
                each = msgspec.json.decode(stored, type=LookedUp)
                if words.are_in((each["id"], each["name"], *each["values"].values())):
                    found[each["id"]] = each["name"]
            if len(found) > _SUGGESTIONS:
                return Suggestions(list(found.items())[:_SUGGESTIONS], more=True)
            if time.perf_counter() > deadline:
                return Suggestions(list(found.items()), looked_at=looked_at, continue_at=place.hex())
        return Suggestions(list(found.items()), looked_at=looked_at)


def _parts(question: Question, column: str | None) -> tuple[Option, ...] | tuple[Column, ...]:
    """The choices of a question: its options if no column is named, and its columns if the name is blank."""
    if column is None:
        return question.options
    position = question.column_positions.get(column)
    return question.columns if position is None else question.columns[position].options


def _choices(parts: tuple[Option, ...] | tuple[Column, ...], text: str) -> Suggestions:
    words, exact = WordSearch(text), text.strip()

    def matching() -> Iterator[tuple[str, str]]:
        yield from ((part.key, part.text) for part in parts if exact in (part.key, part.text))
        others = (part for part in parts if exact not in (part.key, part.text))
        yield from ((part.key, part.text) for part in others if words.are_in((part.key, part.text)))

    found = list(islice(matching(), _SUGGESTIONS + 1))
    return Suggestions(found[:_SUGGESTIONS], more=len(found) > _SUGGESTIONS)
