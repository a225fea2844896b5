"""The condition language: `Q3.A3 AND (hazards.fire OR readings.temp >= 30)`.

Saving a condition reads its text (`syntax`), resolves each name to the keys of a part (`names`) and refuses what could
never work (`parsing`). The result is a flat list of steps (`model`), which nests only for ANY and ALL.
It can be evaluated on any version of the form (`evaluation`), and shown in that version's names (`versions`). What to
do with a submission that matches does not belong here.
"""

from formrelay.forms.conditions.evaluation import matches
from formrelay.forms.conditions.model import Condition
from formrelay.forms.conditions.parsing import parse_condition
from formrelay.forms.conditions.versions import dropped_parts, show_condition, used_parts

__all__ = ["Condition", "dropped_parts", "matches", "parse_condition", "show_condition", "used_parts"]
