"""Every failure that is meant for a person to read. A message names the cause, the place and the way out.

FormrelayError
├── BadContent       the input is wrong
├── TooLarge         the input is over a limit on size
├── Conflict         the input is right, but not for what is stored
├── NotFound         not there, or not the caller's
├── Unauthenticated  no valid token or password
├── Forbidden        outside what the caller may do
├── TooOften         over a limit on rate
├── Unavailable      cannot be done now; the same request may succeed later
└── SetupError       the operator must change something
"""

import difflib
import heapq
import json
from collections.abc import Iterable
from itertools import islice

_MOST_CANDIDATES = 5000
_MOST_WEIGHED = 30
_MOST_LISTED = 15
_MOST_QUOTED = 80


class FormrelayError(Exception):
    pass


class BadContent(FormrelayError):
    pass


class TooLarge(FormrelayError):
    pass


class Conflict(FormrelayError):
    pass


class NotFound(FormrelayError):
    pass


class Unauthenticated(FormrelayError):
    pass


class Forbidden(FormrelayError):
    pass


class TooOften(FormrelayError):
    pass


class Unavailable(FormrelayError):
    pass


class SetupError(FormrelayError):
    pass


def quoted(text: str) -> str:
    """A user's text for a message: in quotes, on one line, and short."""
    return json.dumps(text if len(text) <= _MOST_QUOTED else text[:_MOST_QUOTED] + "…", ensure_ascii=False)


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid name nearest to a wrong one, with a space before it; empty if there is none."""
    # Cut in number and length, because a refusal must be quick even on the largest form.
    names = {name[:_MOST_QUOTED].casefold(): name for name in islice(valid, _MOST_CANDIDATES)}
    wanted = wrong[:_MOST_QUOTED].casefold()
    # difflib takes up to a millisecond for each name, so it weighs only those that share the most pairs of letters.
    pairs = {wanted[at : at + 2] for at in range(len(wanted))}
    likely = heapq.nlargest(
        _MOST_WEIGHED, names, key=lambda name: (sum(map(name.__contains__, pairs)), -abs(len(name) - len(wanted)))
    )
    if close := difflib.get_close_matches(wanted, likely, n=1, cutoff=0.6):
        return f" Did you mean {quoted(names[close[0]])}?"
    if not names:
        return ""
    nearest = difflib.get_close_matches(wanted, likely, n=_MOST_LISTED if len(names) <= _MOST_LISTED else 5, cutoff=0)
    more = f" and {len(names) - len(nearest):,} more" if len(names) > len(nearest) else ""
    return f" Valid here: {', '.join(quoted(names[name]) for name in nearest)}{more}."
