"""How SurveyJS spells values and where it puts them, for surveys and results alike."""

from typing import Any

from formrelay.base import exact_json
from formrelay.base.exact_json import LongText, Number
from formrelay.forms.model import Question
from formrelay.forms.values import as_decimal

COMMENT_SUFFIX = "-Comment"
OTHER = "other"

# A question's `path` is its name in a result. It ends in this where the text typed for "other" comes in place of the
# choice and not in a comment, which only the survey can tell from a choice that is not in the list.
TYPED_IN_PLACE = "#typed"


def name_in_result(question: Question) -> str:
    return (question.path or question.key).removesuffix(TYPED_IN_PLACE)


def cell_name(matrix: str, row: str, column: str) -> str:
    """The name of the question that holds the files of one cell of a matrix, whose own cells cannot hold any."""
    return f"{matrix}/{row}/{column}"


def is_empty(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_empty, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, str) and not value.strip())


def as_text(value: Any) -> str:
    """Any value as one text that leaves nothing out."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, LongText):
        return value.read()
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return "; ".join(as_text(item) for item in value if not is_empty(item))
    return exact_json.encode(value).decode()


def as_key(value: Any) -> str:
    """A choice's key. A browser writes the choice `1.50` as `1.5`."""
    number = as_decimal(value) if isinstance(value, Number) else None
    if number is None or abs(number.adjusted()) > 20:
        return as_text(value)
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
