"""XForms that were stored before they were checked, and before their groups and instance names were read."""

from functools import partial

import msgspec
import pytest
from msgspec.structs import replace

from formrelay.app.forms.offers import check_stored_xforms
from formrelay.store.engine.transaction import Statement, by, updating
from formrelay.store.queries import forms
from formrelay.store.schema import form_versions
from tests.support.api import multipart
from tests.support.field_forms import xform, xlsform


@pytest.mark.only_on("sqlite", "postgres")
async def test_only_a_version_that_no_phone_can_open_is_withdrawn(server, api):
    formulas = ["1 +", ". + 1", "floor(1)", "pulldata('a', 'b', 'c', 'd')"]
    database = server.service.store.database
    change = updating(form_versions, "xform", "phone_problems", "missing_media").where(*by(form_versions, "form_id"))

    def store_as_migrated(tx, form_id, stored):
        tx.run(Statement(change), form_id=form_id, xform=stored, phone_problems=None, missing_media=None)

    for number, formula in enumerate(formulas):
        form = await api.post(f"/api/forms?key=f{number}", data=multipart(("file", "f.xml", xform("<a/>"))))
        stored = xform("<a/>", f'<bind nodeset="/data/a" calculate="{formula}"/>')
        await database.write(1, partial(store_as_migrated, form_id=form["id"], stored=stored))
    await check_stored_xforms(database)
    shown = [await api.get(f"/api/forms/f{number}") for number in range(4)]
    assert [len(each["phone_problems"]) for each in shown] == [1, 1, 0, 0]
    assert [each["phone_version"] for each in shown] == [None, None, 1, 1]
    [last] = await api.items("/api/forms/f3/versions")
    assert (last["served_version"], last["missing_media"]) == ("7", ["a.csv"])
    assert await database.read(forms.unchecked) == []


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
