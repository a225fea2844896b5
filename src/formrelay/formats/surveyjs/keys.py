"""Keys for a survey's questions. A name is unique only in its repeat; a key must be in the form and its versions."""

from collections.abc import Iterator

from msgspec.structs import replace

from formrelay.formats.surveyjs.values import name_in_result
from formrelay.forms.model import Question

_Place = tuple[str, ...]  # the names of the repeats around a question, and its own


def with_unique_keys(questions: tuple[Question, ...], previous: tuple[Question, ...] = ()) -> tuple[Question, ...]:
    """Give each question a unique key: the one it had in `previous`, or a new one, top level first."""
    places = [place for place, _ in _places(questions, ())]
    earlier = {place: question.key for place, question in _places(previous, ())}
    keys = {place: earlier[place] for place in places if place in earlier}
    taken = set(keys.values())
    for place in sorted(places, key=lambda place: len(place) > 1):
        if place not in keys:
            key = place[-1]
            while key in taken:
                key = f"{keys.get(place[:-1], '')}/{key}"
            keys[place] = key
            taken.add(key)

    def keyed(question: Question, around: _Place) -> Question:
        place = (*around, name_in_result(question))
        path = question.path or (question.key if around or keys[place] != question.key else None)
        inner = tuple(keyed(each, place) for each in question.questions)
        return replace(question, key=keys[place], path=path, questions=inner)

    return tuple(keyed(question, ()) for question in questions)


def _places(questions: tuple[Question, ...], around: _Place) -> Iterator[tuple[_Place, Question]]:
    for question in questions:
        yield (place := (*around, name_in_result(question))), question
        yield from _places(question.questions, place)
