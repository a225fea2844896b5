"""The state of the editor's page, which is carried from one request to the next."""

from formrelay.app.forms.publishing import FormVersion
from formrelay.base.errors import BadContent, Conflict, FormrelayError, Unavailable
from formrelay.base.threads import run_in_thread
from formrelay.formats.xforms.demands import Demands
from formrelay.forms.answers import Answers, Revision
from formrelay.forms.model import Form
from formrelay.forms.values import as_temporal
from formrelay.reports.summary import short_label
from formrelay.reports.wording import Wording
from formrelay.web.console.pages import Html, render
from formrelay.web.console.submissions.editor.boxes import box_for, read_box
from formrelay.web.console.submissions.editor.controls import Control, Layout
from formrelay.web.console.submissions.editor.drafts import has_answers, tidied
from formrelay.web.console.submissions.editor.faults import each_control, mark_refusal, mark_unfinished, mark_values
from formrelay.web.console.submissions.editor.fields import Posted
from formrelay.web.console.submissions.editor.merging import EditConflict
from formrelay.web.console.submissions.editor.reading import DraftReader
from formrelay.web.console.submissions.viewing import file_addresses
from formrelay.web.problems import describe
from formrelay.web.request import RelayRequest


class Editor:
    def __init__(self, version: FormVersion, base: Revision | None = None) -> None:
        self.version = version
        self.base = base  # None for a new submission
        self.draft: Answers = base.answers if base else {}
        self.completed = base.completed if base else True
        self.comment = self.key = self.submitted_at = ""
        self.left_blank: set[str] = set()  # the names of required questions that are confirmed as blank
        self.focus = ""
        self.conflict: EditConflict | None = None
        self._demands: Demands = {}

    def read(self, posted: Posted) -> None:
        reader = DraftReader(posted)
        self.draft, self.focus = reader.read(self.version.form), reader.focus
        self.completed, self.left_blank = "completed" in posted, set(posted.all("blank"))
        self.comment, self.key = read_box(posted, "comment", "text"), read_box(posted, "key", "text")
        self.submitted_at = read_box(posted, "submitted_at", "datetime")

    async def check(self, request: RelayRequest) -> None:
        """Refuses a draft with faults. Given that refusal, `page` shows them."""
        if not self.base and not has_answers(tidied(self.draft)):
            raise BadContent("The form is empty. Answer at least one question.")
        self._demands = await request.relay.editing.demands(self.version)
        if any(control.fault for control in await run_in_thread(lambda: self._controls(saving=True))):
            raise BadContent("Some answers need fixing.")

    async def page(self, request: RelayRequest, refusal: FormrelayError | None = None) -> Html:
        newest = self.version
        if newest.version < newest.stored.version:
            newest = await request.relay.forms.get(request.caller, str(newest.stored.id))
        return await run_in_thread(lambda: self._page(request, refusal, newest.form))

    def _controls(self, *, saving: bool) -> list[Control]:
        """Every control with its fault: first that of all the answers, and last those of the time and the key."""
        form, base = self.version.form, self.base
        root = Layout(form, self.draft).root
        stored = root if base and self.draft is base.answers else Layout(form, base.answers if base else {}).root
        controls = [control for _, control in each_control(root)]
        for control in controls:
            control.may_stay_blank = control.stays_blank = control.name in self.left_blank
        mark_values(root, stored, self._demands, saving=saving)
        if saving and self.completed:
            mark_unfinished(root, stored if base and base.completed else None, self._demands)
        time = Control(
            "box", "submitted_at", "submitted_at", "Filled in at", box=box_for(self.submitted_at, "datetime")
        )
        if saving and self.submitted_at:
            time.fault = _fault_in_time(self.submitted_at)
        return [*controls, time, Control("box", "key", "key", "Key", box=box_for(self.key, "text"))]

    def _page(self, request: RelayRequest, refusal: FormrelayError | None, newest: Form) -> Html:
        base, words = self.base, str(refusal or "")
        root, *controls = self._controls(saving=refusal is not None)
        submitted_at, key = controls[-2:]
        if isinstance(refusal, Conflict) and words.startswith("The key"):
            key.fault = "Another submission has this key, with other answers. Change the key, or edit that one."
        mark_refusal(controls, words)
        faults = [control for control in controls if control.fault]
        return render(
            request,
            "submissions/edit.html",
            describe(request, refusal).status if refusal else 409 if self.conflict else 200,
            editor=self,
            form=self.version.stored,
            label=short_label(base) if base else "",
            root=root,
            submitted_at=submitted_at,
            key=key,
            newer_questions=_newer_questions(self.version.form, newest),
            faults=faults,
            outage=isinstance(refusal, Unavailable),  # the reply to a commit can be lost
            refusal="" if faults else words,
            file_address=file_addresses(request, base) if base else None,
        )


def _fault_in_time(text: str) -> str:
    if (moment := as_temporal(text, "datetime")) is None:
        return "Give a date and a time, with a UTC offset like +03:00."
    return "" if getattr(moment, "tzinfo", None) else "Add the UTC offset of your time zone, like +03:00, or Z for UTC."


def _newer_questions(form: Form, newest: Form) -> list[str]:
    wording = Wording(newest, {})
    return [
        wording.question(each)
        for each in newest.reading_order
        if form.by_stable_key.keys().isdisjoint(each.stable_keys)
    ]
