"""PostgreSQL: typed tables that are kept equal to a form's matching submissions.

`payloads.tables` says what the tables hold. Here `connection` signs in, `catalog` makes the tables and says whose they
are, `writing` fills them, `failures` explains what went wrong, and `session` puts these together.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

from msgspec.structs import replace

from formrelay.base.exact_json import encode
from formrelay.destinations.interface import DestinationType, Message, Preview, Resources, Session, StartingPoint
from formrelay.destinations.retries import RETRY_WITHOUT_END
from formrelay.destinations.settings import PASSWORD, PasswordSecrets
from formrelay.destinations.types.postgresql.settings import PORT, TableSettings, check
from formrelay.forms.model import Form
from formrelay.payloads.tables.layout import Layout, Table, main_name
from formrelay.payloads.tables.rows import Row, RowMaker

_MOST_SHOWN = 20  # rows of one table, in a preview


class Postgresql(DestinationType[TableSettings, PasswordSecrets]):
    name = "postgresql"
    title = "PostgreSQL"
    summary = "Makes typed tables for the form and its repeats, fills them with its history, and keeps them in step."
    ports: ClassVar = {"postgresql": (PORT,), "postgres": (PORT,)}
    schedule = RETRY_WITHOUT_END
    success = "an account that may make and fill the tables"
    batch_size = 500
    shares_queue = False
    starts_with_backfill = True
    inspects_receiver = True
    auth_methods = (PASSWORD,)
    starting_points = (
        StartingPoint(
            "postgresql",
            "PostgreSQL",
            "database",
            {"url": "postgresql://db.example.org/warehouse"},
            "Put in your host and database, and give the account's username and password.",
        ),
    )
    settings_struct = TableSettings
    secrets_struct = PasswordSecrets

    def with_scheme(self, typed: str) -> str:
        return typed if "://" in typed or not typed else f"postgresql://{typed}"

    def queue_url(self, url: str) -> str:
        return super().queue_url("postgresql:" + url.partition(":")[2].partition("?")[0])

    def check(self, settings: TableSettings, secrets: PasswordSecrets) -> None:
        check(settings, secrets)

    def with_defaults(self, settings: TableSettings, form: Form) -> TableSettings:
        return replace(settings, table=settings.table or main_name(form.key))

    def copy_identity(self, settings: TableSettings, secrets: PasswordSecrets) -> tuple[Any, ...]:
        return *super().copy_identity(settings, secrets), secrets.username  # each account has its default schema

    def exclusive_place(self, settings: TableSettings, secrets: PasswordSecrets) -> tuple[Any, ...]:
        return self.queue_name(settings), settings.schema, settings.table, None if settings.schema else secrets.username

    def describe(self, settings: TableSettings) -> str:
        return "table " + ".".join(filter(None, (settings.schema, settings.table)))

    def preview(self, message: Message[TableSettings, PasswordSecrets], resources: Resources) -> Preview:
        assert message.origin
        settings, revision, versions = message.settings, message.revision, message.origin.versions
        layout = Layout(settings.table or main_name(revision.form.key), versions[::-1], settings.only)
        if not revision.respondent_id:  # made-up answers, for the newest version
            revision = replace(revision, form_version=len(versions))
        if message.event == "deleted":
            body = f"The rows with _id {revision.submission_id} are removed from every table."
            return Preview("DELETE", self.queue_url(settings.url), {}, body.encode())
        rows = RowMaker(layout).rows(revision, message.links)
        shown = [
            "\n".join(_shown(table, [row for holder, row in rows if holder is table], settings.schema))
            for table in layout.tables
        ]
        shown.append(f"{layout.columns_table} and {layout.choices_table} have the texts of questions and choices.")
        return Preview("WRITE", self.queue_url(settings.url), {}, "\n\n".join(shown).encode())

    def open_session(self, resources: Resources) -> Session[TableSettings, PasswordSecrets]:
        from formrelay.destinations.types.postgresql.session import TableSession  # psycopg is slow to import

        return TableSession(resources)


def _shown(table: Table, rows: list[Row], schema: str | None) -> Iterator[str]:
    """A table's columns with their types, once for each row with its values."""
    name = ".".join(filter(None, (schema, table.name)))
    width = max(len(column.name) for column in table.columns)
    for number, row in enumerate(rows[:_MOST_SHOWN] or [None], 1):
        yield f"{name}, row {number} of {len(rows)}" if row else f"{name}, no rows"
        for position, column in enumerate(table.columns):
            value = row[position] if row else None
            text = "" if value is None else value if column.type == "numeric" else encode(value).decode()
            yield f"  {column.name:{width}}  {column.type:16}  {text}".rstrip()


TYPE = Postgresql()
