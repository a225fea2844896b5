"""Merges a draft with a revision that somebody else saved first, for the person to check before saving again."""

from typing import Any

from msgspec import Struct

from formrelay.formats.entries import pair_entries, sure_pairs
from formrelay.forms.answers import Answers, Revision, choice_key
from formrelay.forms.model import PICK_MANY_TYPES, Form, Question, has_rows, question_at
from formrelay.forms.uploads import Upload
from formrelay.reports.changes import Change, Place, changes
from formrelay.web.console.submissions.editor.drafts import Entry, Sent, changed, is_same
from formrelay.web.console.submissions.editor.fields import ROOT, name_of, packed

_BOTH_CHANGED = "You both changed this entry. Check that its answers belong together."
_THEY_REMOVED = "They removed or replaced this entry, and you changed it. Remove it if it should go."
_YOU_REMOVED = "You removed this entry, and they changed it. Remove it again if it should go."


class EditConflict(Struct, frozen=True):
    base: int  # the revision that the draft started from
    theirs: list[Change]
    clashes: dict[Place, str]  # where both changed one thing, with its control's name. The draft's answer stands
    entry_notes: dict[str, str]  # by the name of the entry's control
    left_out: list[tuple[str, str]]  # questions and answers that have no place in their version of the form


def merge(base: Revision, mine: Answers, newest: Revision) -> tuple[Answers, EditConflict]:
    """Applies the changes in `mine`, a tidied draft, to the revision that somebody else saved."""
    moved = {key for key in base.answers | mine if _shape(base.form, key) != _shape(newest.form, key)}
    left_out = [
        (question_at(base.form, key).text, packed(Sent().answer(question_at(base.form, key), value)))
        for key, value in changed(base.form, base.answers, mine).items()
        if key in moved
    ]
    was, own = ({key: value for key, value in each.items() if key not in moved} for each in (base.answers, mine))
    merger = _Merger()
    merged = merger.level(newest.form, was, own, newest.answers, _At((), ROOT))
    return merged, EditConflict(base.number, changes(base, newest), merger.clashes, merger.entry_notes, left_out)


def _shape(level: Form | Question, key: str) -> object:
    """Gives a value that is equal for questions whose answers have the same shape, to compare versions of a form."""
    question = question_at(level, key)
    inner = {each.key: _shape(question, each.key) for each in question.questions}
    return question.type, bool(question.options), {column.key: column.input for column in question.columns}, inner


class _At(Struct, frozen=True):
    place: Place  # in the list of their changes
    name: str  # on the page

    def inside(self, step: str | int, key: str) -> "_At":
        return _At((*self.place, step), name_of(self.name, key))


class _Merger:
    def __init__(self) -> None:
        self.clashes: dict[Place, str] = {}
        self.entry_notes: dict[str, str] = {}

    def level(self, level: Form | Question, base: Answers, mine: Answers, theirs: Answers, at: _At) -> Answers:
        merged = {
            key: self._answer(
                question_at(level, key), base.get(key), mine.get(key), theirs.get(key), at.inside(key, key)
            )
            for key in theirs | mine | base
        }
        return {key: value for key, value in merged.items() if value}

    def _answer(self, question: Question, base: Any, mine: Any, theirs: Any, at: _At) -> Any:
        if is_same(question, base, mine) or is_same(question, mine, theirs):
            return theirs
        if is_same(question, base, theirs):
            return mine
        if question.type == "REPEAT":
            return self._entries(question, base or [], mine or [], theirs or [], at)
        if question.type == "FILE_UPLOAD":
            kept = {file.get("id", file["name"]) for file in mine or () if not isinstance(file, Upload)}
            gone = {file.get("id", file["name"]) for file in base or ()} - kept
            new = [file for file in mine or () if isinstance(file, Upload)]
            return [file for file in theirs or () if file.get("id", file["name"]) not in gone] + new
        if question.type == "MULTIPLE_LOOKUP":
            objects = {each["id"]: each for each in (*(mine or ()), *(theirs or ()))}
            ids = ({each["id"]: True for each in side or ()} for side in (base, mine, theirs))
            return [objects[key] for key in self._parts(at, 1, *ids)]
        if question.type in PICK_MANY_TYPES:
            choices = ({choice_key(each): each for each in side or ()} for side in (base, mine, theirs))
            return [*self._parts(at, 1, *choices).values()]
        depth = 2 if question.type == "MATRIX" else 1 if has_rows(question) else 0
        return self._parts(at, depth, base, mine, theirs)

    def _parts(self, at: _At, depth: int, *sides: Any) -> Any:
        base, mine, theirs = sides
        if base == mine:
            return theirs
        if theirs in (base, mine):
            return mine
        if not depth:
            self.clashes[at.place] = at.name
            return mine
        base, mine, theirs = base or {}, mine or {}, theirs or {}
        merged = {
            key: self._parts(at, depth - 1, base.get(key), mine.get(key), theirs.get(key)) for key in theirs | mine
        }
        return {key: value for key, value in merged.items() if value}

    def _entries(
        self, repeat: Question, base: list[Answers], mine: list[Entry], theirs: list[Answers], at: _At
    ) -> list[Entry]:
        """Where one person removed an entry that the other changed, it stays, so that nobody's typing is lost."""

        def plain(entry: Answers) -> Answers:
            return Sent().level(repeat, entry)

        own = {entry.origin: entry for entry in mine if entry.origin in range(len(base))}
        pairs = sure_pairs(repeat, base, theirs, pair_entries(repeat, base, theirs))
        merged = []
        for now, other in enumerate(theirs):
            if (was := pairs.get(now)) is None:
                merged.append(Entry.new(other, now))
            elif was in own:
                entry = own[was]
                inside = at.inside(now, entry.id)
                merged.append(Entry(entry.id, self.level(repeat, base[was], entry, other, inside), now))
                if other != base[was] and plain(entry) not in (plain(base[was]), plain(other)):
                    self.entry_notes[inside.name] = _BOTH_CHANGED
            elif other != base[was]:
                merged.append(Entry.new(other, now))
                self.entry_notes[name_of(at.name, merged[-1].id)] = _YOU_REMOVED
        paired, they_added = set(pairs.values()), [plain(each) for now, each in enumerate(theirs) if now not in pairs]
        for entry in mine:
            was = entry.origin if own.get(entry.origin) is entry else None
            if was in paired or (was is not None and plain(entry) == plain(base[was])):
                continue
            if plain(entry) in they_added:
                they_added.remove(plain(entry))
            elif was is None:
                merged.append(Entry(entry.id, entry))
            else:
                merged.insert(was, Entry(entry.id, entry))
                self.entry_notes[name_of(at.name, entry.id)] = _THEY_REMOVED
        return merged
