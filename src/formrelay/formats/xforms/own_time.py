"""When an XML instance was filled in. An import takes that as its time, since it may come years later."""

from contextlib import suppress

from msgspec.structs import replace

from formrelay.base.clock import parse_moment
from formrelay.base.errors import BadContent
from formrelay.formats.xforms.instance import Instance
from formrelay.forms.model import Form

# The usual names of what a phone fills in by itself, best first.
_NAMES = ("timeEnd", "end", "endtime", "end_time", "timeStart", "start", "starttime", "start_time", "today")


def with_own_time(instance: Instance, form: Form) -> Instance:
    """The instance, submitted when another server received it, or else when it was finished or started."""
    if instance.submitted_at is not None:
        return instance
    # A question with a label was answered by a person, and may be the end of anything.
    unasked = {each.text: each.path for each in form.questions if each.path and each.path.endswith(each.text)}
    for name in _NAMES:
        paths = (f"meta/{name}", unasked.get(name) or (name if name not in form.by_key else ""))
        with suppress(BadContent):
            return replace(instance, submitted_at=parse_moment(instance.text_at(*paths) or "", name))
    return instance
