"""What each tool adds to the tables that it exports. To read another tool's export, add a `Dialect` to `DIALECTS`."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from formrelay.formats.spreadsheets.names import folded


class Dialect(Struct, frozen=True):
    """A tool's own columns, by what they hold. Of several headings for one thing, the first filled one counts."""

    name: str
    recognises: Callable[[Sequence[str]], bool]  # a table of this tool, by its headings
    key: tuple[str, ...] = ()
    submitted_at: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    instance_id: tuple[str, ...] = ()
    failure: tuple[str, ...] = ()  # filled where the tool could not export a row's answers
    unused: str = ""  # a pattern for its other columns
    # An entry of a repeat belongs to the row whose `row_id` cells equal its `parent_id` cells.
    row_id: tuple[str, ...] = ()
    parent_id: tuple[str, ...] = ()
    parent_table: tuple[str, ...] = ()  # where ids start again in each table
    tool: str | None = None  # what the API calls it, if its own records can follow its export
    own_columns_first: bool = False  # which one is the tool's, where a question has the same heading
    writes_texts: bool = False  # of choices, and never their keys
    writes_xml_values: bool = False  # numbers with a point, and times in ISO 8601

    @property
    def is_export(self) -> bool:
        """Whether the answers are field data, which is kept even where it does not fit the form."""
        return self is not PLAIN

    @property
    def used(self) -> tuple[str, ...]:
        envelope = (*self.key, *self.submitted_at, *self.by, *self.instance_id, *self.failure)
        return (*envelope, *self.row_id, *self.parent_id, *self.parent_table)

    def owns(self, heading: str) -> bool:
        return heading in self.used or re.fullmatch(self.unused, heading) is not None

    def holds_entries(self, headings: Sequence[str]) -> bool:
        return bool(self.parent_id) and set(self.parent_id) <= set(headings)


PLAIN = Dialect("a table", lambda headings: True)

# Its columns have a database's names, so `own_export` reads it.
FORMRELAY = Dialect(
    "formrelay",
    lambda headings: "_id" in headings and not {"_respondent_id", "_submitted_at"}.isdisjoint(headings),
    key=("_key",),
    submitted_at=("_submitted_at",),
    by=("_submitted_by",),
    unused="_(respondent_id|revision|form_version|modified_at|modified_by|completed|label|extra|path|parent|index)",
    row_id=("_id",),
    writes_xml_values=True,
)

KOBO = Dialect(
    "Kobo",
    lambda headings: (
        "_parent_index" in headings or len({"_id", "_uuid", "_submission_time", "_index"}.intersection(headings)) > 1
    ),
    key=("_id", "meta/rootUuid", "_uuid"),
    submitted_at=("_submission_time",),
    by=("_submitted_by",),
    instance_id=("meta/instanceID", "_uuid"),
    unused=r"_submission_.*|(meta|formhub)[/.].*|__version__|_version(_|__[0-9]+)?|instanceID"
    r"|_(validation_status|notes|status|tags|duration|xform_id|total_media|media_count|media_all_received)",
    row_id=("_index",),
    parent_id=("_parent_index",),
    parent_table=("_parent_table_name",),
    tool="kobo",
    writes_xml_values=True,
)

CENTRAL = Dialect(
    "ODK Central",
    lambda headings: "KEY" in headings and ("SubmissionDate" in headings or "PARENT_KEY" in headings),
    key=("KEY",),
    submitted_at=("SubmissionDate",),
    by=("SubmitterName",),
    instance_id=("meta-instanceID", "instanceID"),
    failure=("Status",),
    unused=r"meta-.*|SET-OF-.*|instanceName|deprecatedID|SubmitterID|Attachments(Present|Expected)|ReviewState"
    r"|DeviceID|Edits|FormVersion",
    row_id=("KEY",),
    parent_id=("PARENT_KEY",),
    writes_xml_values=True,
)

# Both of these tools write their headings in the language of the form's owner.
_COMPLETION_TIME = (
    "Completion time",
    "Heure de fin",
    "Hora de finalización",
    "Hora de conclusão",
    "Fertigstellungszeit",
)
_EMAIL = ("Email", "Adresse de messagerie", "Correo electrónico", "E-Mail", "E-mail")
MICROSOFT_FORMS = Dialect(
    "Microsoft Forms",
    lambda headings: not {"ID", "Id"}.isdisjoint(headings) and any(each in _COMPLETION_TIME for each in headings),
    key=("ID", "Id"),
    submitted_at=_COMPLETION_TIME,
    by=(*_EMAIL, "Name", "Nom", "Nombre", "Nome"),
    unused="Start time|Heure de début|Hora de in[ií]cio|Startzeit|Last modified time|Heure de la dernière modification"
    "|Hora de la última modificación|Hora da última modificação|Zeitpunkt der letzten Änderung",
    own_columns_first=True,
    writes_texts=True,
)

_TIMESTAMP = ("Timestamp", "Horodateur", "Marca temporal", "Carimbo de data/hora", "Zeitstempel")
GOOGLE_FORMS = Dialect(
    "Google Forms",
    lambda headings: headings[0] in _TIMESTAMP and "key" not in headings,
    submitted_at=_TIMESTAMP,
    by=(
        *("Email Address", "Email address", "Username", "Adresse e-mail", "Nom d'utilisateur", "E-Mail-Adresse"),
        *("Nutzername", "Dirección de correo electrónico", "Nombre de usuario", "Endereço de e-mail"),
    ),
    own_columns_first=True,
    writes_texts=True,
)

DIALECTS = (FORMRELAY, KOBO, CENTRAL, MICROSOFT_FORMS, GOOGLE_FORMS)


def respelled(headings: tuple[str, ...]) -> tuple[str, ...]:
    """Restores the letter case of a tool's own headings. A lone "timestamp" is too common to prove an export."""
    for dialect in DIALECTS if dialect_of(headings) is PLAIN else ():
        own = {folded(name): name for name in dialect.used if name not in dialect.failure}
        restored = tuple(own.get(folded(heading), heading) for heading in headings)
        if dialect.key and dialect.recognises(restored):
            return restored
    return headings


def dialect_of(headings: Sequence[str]) -> Dialect:
    return next((dialect for dialect in DIALECTS if headings and dialect.recognises(headings)), PLAIN)
