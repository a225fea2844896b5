"""A destination's database, as an analyst sees it."""

from uuid import UUID

import psycopg
from psycopg.rows import dict_row

from formrelay.destinations.interface import Message, Origin
from formrelay.destinations.settings import PasswordSecrets
from formrelay.destinations.types.postgresql import TYPE
from formrelay.destinations.types.postgresql.settings import TableSettings
from formrelay.payloads.links import ExampleLinks
from tests.support.postgres import PASSWORD, query

HOUSEHOLDS = {
    "key": "households",
    "name": "Households",
    "questions": [
        {"key": "village", "type": "SINGLE_LINE", "text": "Village"},
        {"key": "size", "type": "SINGLE_LINE", "text": "Size", "input": "number"},
        {
            "key": "members",
            "type": "REPEAT",
            "text": "Members",
            "questions": [{"key": "name", "type": "SINGLE_LINE", "text": "Name"}],
        },
    ],
}


class Warehouse:
    def __init__(self, url):
        self.url = url

    def __call__(self, sql, *parameters):
        return query(self.url, sql, *parameters)

    def column(self, sql):
        return [value for (value,) in self(sql)]

    def dicts(self, sql):
        with psycopg.connect(self.url, row_factory=dict_row) as connection:
            return [
                {name: str(value) if isinstance(value, UUID) else value for name, value in row.items()}
                for row in connection.execute(sql)
            ]

    def tables(self):
        return set(self.column("SELECT tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information)'"))

    async def send(self, server, events, **settings):
        """Make one attempt with no queue, at pairs of an event and a revision of one form."""
        url = self.url.replace(f"formrelay:{PASSWORD}@", "")
        given = TableSettings(url=url, **settings), PasswordSecrets("", username="formrelay", password=PASSWORD)
        origin = Origin("0" * 32, [events[0][1].form], {}, 0)
        messages = [Message("", *each, *given, ExampleLinks(), destination_id=1, origin=origin) for each in events]
        return await TYPE.open_session(server.service.resources).send(messages)
