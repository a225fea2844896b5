"""The condition language: `Q3.A3 AND (hazards.fire OR readings.temp >= 30)`.

Saving reads the text (`syntax`), ties each name to the keys of a part (`names`) and refuses what could never work
(`parsing`). What comes out is a flat list of steps (`model`), so nothing that stores, loads or runs it recurses.
It is run against any version of the form (`matching`), and spelt anew for each (`versions`).
"""

from formrelay.forms.conditions.matching import matches
from formrelay.forms.conditions.model import Condition
from formrelay.forms.conditions.parsing import parse_condition
from formrelay.forms.conditions.versions import missing_part, show_condition

__all__ = ["Condition", "matches", "missing_part", "parse_condition", "show_condition"]
