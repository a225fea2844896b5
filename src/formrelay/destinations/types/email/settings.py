"""The settings of an email destination."""

from typing import Annotated

from formrelay.destinations.events import Event
from formrelay.destinations.interface import Message
from formrelay.destinations.settings import EVENTS_SETTING, Lines, Secrets, Setting, Settings
from formrelay.payloads.templates import Template


class EmailSettings(Settings, frozen=True, kw_only=True):
    events: Annotated[tuple[Event, ...], EVENTS_SETTING] = ("created",)
    subject: Annotated[
        str | None,
        Setting(
            "Subject",
            "A template, such as New visit: {{ submission.label }}. "
            "By default, the form's name and the submission's label or number.",
            if_blank="The form's name and the submission's label or number",
            is_template=True,
        ),
    ] = None
    body: Annotated[
        Lines | None,
        Setting(
            "Text",
            "A template for the email's text. By default, the report with all answers.",
            if_blank="The report",
            is_template=True,
        ),
    ] = None
    attach_report: Annotated[
        bool, Setting("Attach the report", "Attach the report as a PDF, or link it if the email would exceed 10 MB.")
    ] = False
    attach_files: Annotated[
        bool, Setting("Attach files", "Attach the submission's files, and link those that would exceed 10 MB.")
    ] = False

    @property
    def templates(self) -> dict[str, Template]:
        """By the name of the setting, for those that are set."""
        sources = {"subject": self.subject, "body": self.body}
        has_answers = self.events != ("deleted",)
        return {name: Template(name, text, "text", has_answers) for name, text in sources.items() if text}


EmailEvent = Message[EmailSettings, Secrets]
