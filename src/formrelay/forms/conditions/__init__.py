"""The condition language: `Q3.A3 AND (hazards.fire OR readings.temp >= 30)`.

Saving a condition reads its text (`syntax`), resolves each name to the keys of a part (`names`) and refuses what could
never work (`parsing`). The result is a flat list of steps (`model`), so nothing that stores, loads or runs it recurses.
It can be evaluated on any version of the form (`evaluation`), and shown in that version's names (`versions`). What to
do with a submission that matches does not belong here.
"""

from formrelay.forms.conditions.evaluation import matches
from formrelay.forms.conditions.model import Condition
from formrelay.forms.conditions.parsing import parse_condition
from formrelay.forms.conditions.versions import missing_part, show_condition

__all__ = ["Condition", "matches", "missing_part", "parse_condition", "show_condition"]
