"""A PostgreSQL for the forms' tables. A trigger notes each row that is written or removed, in the same transaction."""

import time
from contextlib import suppress
from pathlib import Path

import psycopg

from benchmarks.soak import survey
from benchmarks.soak.record import Arrival, Copy, Record
from benchmarks.soak.servers import Postgres

_NOTING = """
    CREATE TABLE arrivals (
        number bigserial PRIMARY KEY, at float8 DEFAULT date_part('epoch', clock_timestamp()),
        form int, respondent_id bigint, revision int, event text, is_repeat boolean
    );
    CREATE FUNCTION note_arrival() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO arrivals (form, respondent_id, revision, event, is_repeat) VALUES (
            TG_ARGV[0]::int, coalesce(NEW._respondent_id, OLD._respondent_id), coalesce(NEW._revision, OLD._revision),
            CASE TG_OP WHEN 'DELETE' THEN 'removed' ELSE 'written' END, coalesce(NEW._revision = OLD._revision, false)
        );
        RETURN NULL;
    END $$
"""
_TRIGGER = (
    "CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON form{0} FOR EACH ROW EXECUTE FUNCTION note_arrival({0})"
)
_SINCE = "SELECT count(*) FILTER (WHERE NOT is_repeat), max(number) FROM arrivals WHERE number > %s"
# The entries of a repeat that have lost their submission appear as a copy of No. 0.
_COPIES = """
    SELECT coalesce(_respondent_id, 0), coalesce(_revision, 0), ARRAY[site, note, status] || parts FROM form{0}
    FULL JOIN (SELECT _id, array_agg(part ORDER BY _index) AS parts FROM form{0}__defects GROUP BY _id) AS d USING (_id)
"""


class Tables(Postgres):
    def __init__(self, folder: Path) -> None:
        super().__init__(survey.TABLES.name, folder)
        self.taken = 0
        self._counted_to = 0

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(self.url, autocommit=True)

    def note_arrivals(self, forms: int) -> None:
        """Call it once the destinations have made their tables."""
        with self._connect() as connection:
            connection.execute(";".join((_NOTING, *map(_TRIGGER.format, range(forms)))))

    def count(self) -> None:
        """Bring `taken` up to date. It can be a little low: it misses the rows of an overtaken transaction."""
        with suppress(psycopg.OperationalError), self._connect() as connection:
            [(new, last)] = connection.execute(_SINCE, (self._counted_to,))
            self.taken, self._counted_to = self.taken + new, last or self._counted_to

    def read_into(self, record: Record, forms: int) -> None:
        offset = time.monotonic() - time.time()
        with self._connect() as connection:
            noted = connection.execute("SELECT form, at, respondent_id, revision, event FROM arrivals ORDER BY number")
            for form, at, *arrival in noted:
                record.arrivals[self.name, form].append(Arrival(at + offset, *arrival))
            record.copies[self.name] = {
                (form, respondent_id): Copy(revision, survey.digest(values))
                for form in range(forms)
                for respondent_id, revision, values in connection.execute(_COPIES.format(form))
            }
