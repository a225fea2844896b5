"""XForms that were stored before they were checked, and before their groups and instance names were read."""

import json

import msgspec
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from msgspec.structs import replace

from formrelay.store.engine.transaction import Statement, by, updating
from formrelay.store.migrations.versions import v6_offers_to_phones
from formrelay.store.queries import forms
from formrelay.store.schema import form_versions
from tests.support.api import multipart
from tests.support.field_forms import xform, xlsform


def test_only_a_version_that_no_phone_can_open_is_withdrawn():
    formulas = ["1 +", ". + 1", "floor(1)", "pulldata('a', 'b', 'c', 'd')"]
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE form_versions (form_id, version, source_version, xform, media)")
        for number, formula in enumerate(formulas):
            stored = xform("<a/>", f'<bind nodeset="/data/a" calculate="{formula}"/>')
            connection.exec_driver_sql("INSERT INTO form_versions VALUES (1, ?, '7', ?, ?)", (number, stored, b"[]"))
        with Operations.context(MigrationContext.configure(connection)):
            v6_offers_to_phones.upgrade()
        rows = connection.exec_driver_sql("SELECT * FROM form_versions ORDER BY version").all()
    engine.dispose()
    assert [len(json.loads(row.phone_problems)) for row in rows] == [1, 1, 0, 0]
    assert (rows[3].served_version, json.loads(rows[3].missing_media)) == ("7", ["a.csv"])


async def test_an_unchanged_file_makes_no_new_version_for_its_groups_and_instance_name(server, api):
    file = xlsform("type|name|label\nbegin group|g|G\ntext|a|A\nend group", settings="instance_name\n${a}")
    form_id = (await api.post("/api/forms", data=multipart(("file", "f.xlsx", file))))["id"]

    def store_as_released(tx):
        form = forms.definition(tx, form_id, 1)
        old = replace(form, groups=None, instance_name="", questions=(replace(form.questions[0], group=None),))
        change = Statement(updating(form_versions, "definition").where(*by(form_versions, "form_id")))
        tx.run(change, form_id=form_id, definition=msgspec.json.encode(old))
        tx.form_cache.clear()

    await server.service.store.database.write(1, store_as_released)
    again = await api.post("/api/forms", data=multipart(("file", "f.xlsx", file)))
    assert (again["version"], again["instance_name"]) == (1, "")
