"""What a new version of a form means for the destinations that name its parts."""

from msgspec import Struct

from formrelay.base.errors import Conflict
from formrelay.forms.conditions import dropped_parts, used_parts
from formrelay.forms.differences import type_name
from formrelay.forms.model import Form
from formrelay.forms.question_names import QuestionNames
from formrelay.store.queries.destinations import Destination


class AffectedDestination(Struct, frozen=True):
    id: int
    url: str
    dropped: list[str]  # the parts that it uses and the version lacks
    retyped: list[str]  # the questions that it uses, whose type changes
    renamed: list[str]  # those that it follows under their new names or paths


def affected(destination: Destination, before: Form, after: Form) -> AffectedDestination | None:
    old_names, new_names = QuestionNames(before), QuestionNames(after)
    named = destination.type.used_questions(destination.settings)
    dropped, retyped, renamed = dropped_parts(destination.condition, before, after), [], []
    for key in dict.fromkeys((*(part.question for part in used_parts(destination.condition)), *named)):
        old, new = before.by_stable_key.get(key), after.by_stable_key.get(key)
        if old and new is None and key in named:
            dropped.append(old_names.sure_name(old))
        if old and new and type_name(old) != type_name(new):
            retyped.append(new_names.sure_name(new))
        if old and new and (old.key != new.key or (old.path and new.path and old.path != new.path)):
            renamed.append(new_names.sure_name(new))
    if not (dropped or retyped or renamed):
        return None
    return AffectedDestination(destination.id, destination.settings.url, list(dict.fromkeys(dropped)), retyped, renamed)


def refuse_dropped_parts(destinations: list[AffectedDestination]) -> None:
    uses = [
        f"{', '.join(each.dropped)}, which destination {each.id} ({each.url}) uses"
        for each in destinations
        if each.dropped
    ]
    if uses:
        more = f"; and parts that {len(uses) - 5:,} more destinations use" if len(uses) > 5 else ""
        raise Conflict(
            f"This version drops {'; and '.join(uses[:5])}{more}. If a question was renamed, say so with --renamed "
            "old=new. To publish it anyway, add --confirm (in the API, confirm=true): a dropped part then counts as "
            "unanswered in submissions of this version."
        )
