"""Tells a question that an ODK or Kobo form has moved to another group from a new one that only has its name."""

from collections import defaultdict

from formrelay.forms.model import Form, Question


class Moves:
    """Compares two versions of a form. Where there is doubt, the owner can say that a question is the same one."""

    def __init__(self, before: Form, after: Form) -> None:
        self._before, self._after = _groups(before), _groups(after)
        self._renamed: dict[tuple[str, str], bool] = {}

    def is_certain(self, old: Question, new: Question) -> bool:
        """Whether a dropped question has become an added one of the same name."""
        source, target = _group(old), _group(new)
        # "Age" under "Child" is not "Age" under "Mother".
        if source and target and source in self._after and target in self._before:
            return False
        return old.text == new.text or self._is_renamed(source, target)

    def shared_names(self, old: Question, new: Question) -> int:
        """How many names the two questions' groups have in common."""
        return len(self._before[_group(old)].keys() & self._after[_group(new)].keys())

    def _is_renamed(self, source: str, target: str) -> bool:
        """Whether a group has only got another name, and perhaps other texts for some of its questions."""
        if (source, target) not in self._renamed:
            old, new = self._before[source], self._after[target]
            is_replaced = source not in self._after and target not in self._before
            is_alike = old.keys() == new.keys() and not old.items().isdisjoint(new.items())
            self._renamed[source, target] = is_replaced and is_alike
        return self._renamed[source, target]


def _group(question: Question) -> str:
    return (question.path or "").rpartition("/")[0]


def _groups(form: Form) -> dict[str, dict[str, str]]:
    """The text of each question, by its group's path and its name."""
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for question in form.reading_order:
        group, _, name = (question.path or "").rpartition("/")
        groups[group][name] = question.text
    return dict(groups)
