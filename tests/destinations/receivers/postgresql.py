from contextlib import asynccontextmanager

from tests.destinations.receivers import Conforming
from tests.support.postgres import PASSWORD, query


@asynccontextmanager
async def receiver(tmp_path, request):
    postgres = request.getfixturevalue("postgres")
    url = postgres.new_database("template0")

    def rows(columns):
        return query(url, f"SELECT {columns} FROM visits") if query(url, "SELECT to_regclass('visits')")[0][0] else []

    yield Conforming(
        postgres.port,
        lambda port: {"url": url.replace(f":{postgres.port}/", f":{port}/")},
        [PASSWORD],
        lambda: dict(rows("_respondent_id, _revision")),
        lambda: "".join(text for (text,) in rows("visits::text")).encode(),
    )
    postgres.drop_database(url)
