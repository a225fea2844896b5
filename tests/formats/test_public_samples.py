"""Forms and records that other people made."""

import json
from xml.etree import ElementTree

import pytest

from formrelay.base import exact_json
from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.kobo import read_kobo_record
from formrelay.formats.xforms.instance import parse_instance, read_instance
from formrelay.forms.fields import flatten
from tests.support.field_forms import publish
from tests.support.odk_validate import refused_by_odk_validate
from tests.support.samples import ENCRYPTED, is_form, leaves, public_forms, sample


def assert_all_arrive(form, record, sent):
    """`sent` holds the path and the text of each answer."""
    arrived = []
    for item in flatten(form, record.answers):
        words = [field.option.key if field.option else field.value for field in item.fields]
        arrived.append((item.question.key.rpartition("/")[2], sorted(" ".join(words).split())))
    assert sorted(arrived) == sorted((path.rpartition("/")[2], sorted(text.split())) for path, text in sent)


def test_every_form_is_published_unless_it_is_encrypted_and_what_phones_get_is_valid(tmp_path):
    paths, served = public_forms(), {}
    assert {path.name for path in paths} > {*ENCRYPTED, "cht-death-report.xlsx", "surveycto-phone-survey.xlsx"}
    for path in paths:
        if path.name in ENCRYPTED:
            with pytest.raises(BadContent, match="encrypted"):
                publish(path.read_bytes(), path.name)
            continue
        file = publish(path.read_bytes(), path.name)
        if file.form.source in ("xform", "kobo"):
            assert bool(file.xform) != bool(file.phone_problems)
            assert file.xform or "cases" in path.parts, file.phone_problems
        if file.xform:
            assert publish(file.xform).form.key == file.form.key
            served[f"{path.parent.name}-{path.name}"] = file.xform
    assert refused_by_odk_validate(served, tmp_path) == set()


def test_every_answer_of_every_instance_arrives():
    paths = [path for path in sample("").glob("*-pairs/*/*.xml") if not is_form(path)]
    assert paths
    for path in paths:
        form = publish(next(filter(is_form, path.parent.iterdir())).read_bytes()).form
        record = read_instance(parse_instance(path.read_bytes(), Limits()), form, (), None)
        assert_all_arrive(form, record, leaves(ElementTree.parse(path).getroot()))


@pytest.mark.parametrize("name", ["geodata", "group_renamed", "select_multiple_edited"])
def test_every_answer_of_every_kobo_record_arrives_at_a_declared_question(name):
    folder = sample("kobo-json") / name
    form = publish((folder / "asset.json").read_bytes()).form
    for members in json.loads((folder / "data.json").read_bytes())["results"]:
        record = read_kobo_record(exact_json.decode(json.dumps(members), Limits()), form)
        sent = [(path, text) for path, text in members.items() if not path.startswith(("_", "meta/", "formhub/"))]
        assert_all_arrive(form, record, sent)
        assert record.answers.keys() <= form.by_key.keys()
