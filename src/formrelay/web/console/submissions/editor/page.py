"""The state of the editor's page, which is carried from one request to the next."""

from formrelay.app.forms.publishing import FormVersion
from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.base.threads import run_in_thread
from formrelay.forms.answers import Answers, Revision
from formrelay.reports.summary import short_label
from formrelay.web.console.pages import Html, render
from formrelay.web.console.submissions.editor.boxes import box_for, read_box
from formrelay.web.console.submissions.editor.controls import Control, Layout
from formrelay.web.console.submissions.editor.faults import mark_faults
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
        self.focus = ""
        self.conflict: EditConflict | None = None

    def read(self, posted: Posted) -> None:
        reader = DraftReader(posted)
        self.draft, self.focus = reader.read(self.version.form), reader.focus
        self.completed = "completed" in posted
        self.comment, self.key = read_box(posted, "comment", "text"), read_box(posted, "key", "text")
        self.submitted_at = read_box(posted, "submitted_at", "datetime")

    async def page(self, request: RelayRequest, refusal: FormrelayError | None = None) -> Html:
        return await run_in_thread(lambda: self._page(request, refusal))

    def _page(self, request: RelayRequest, refusal: FormrelayError | None) -> Html:
        form, base = self.version.form, self.base
        root = Layout(form, self.draft).root
        stored = root if base and self.draft is base.answers else Layout(form, base.answers if base else {}).root
        words, was_completed = str(refusal or ""), bool(base and base.completed)
        faults = mark_faults(root, stored, words, completed=self.completed, was_completed=was_completed)
        return render(
            request,
            "submissions/edit.html",
            describe(request, refusal).status if refusal else 409 if self.conflict else 200,
            editor=self,
            form=self.version.stored,
            label=short_label(base) if base else "",
            root=root,
            submitted_at=Control("box", "submitted_at", "", "Filled in at", box=box_for(self.submitted_at, "datetime")),
            faults=faults,
            outage=isinstance(refusal, Unavailable),  # the reply to a commit can be lost
            refusal="" if faults else words,
            file_address=file_addresses(request, base) if base else None,
        )
