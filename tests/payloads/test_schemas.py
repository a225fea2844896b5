import json

import pytest
from jsonschema import Draft202012Validator
from lxml import etree

from formrelay.base.errors import NotFound
from formrelay.payloads.schemas import SCHEMA_NAMES, read_schema
from tests.support.payloads import body, example, json_schema, xml_schema


def spoilt(old, new, **options):
    right = body(example(), rbr_link=True, **options).decode()
    assert old in right
    return right.replace(old, new, 1).encode()


@pytest.mark.parametrize("name", [name for name in SCHEMA_NAMES if name.endswith(".json")])
def test_a_json_schema_is_itself_valid(name):
    Draft202012Validator.check_schema(json.loads(read_schema(name)))


def test_only_a_listed_schema_can_be_read():
    with pytest.raises(NotFound, match="payload-v"):
        read_schema("__init__.py")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"Version":2', '"Version":1'),
        ('"created"', '"made"'),
        ('"created"', '"deleted"'),
        ('"Completed":1', '"Completed":true'),
        ('"RespondentID":1', '"RespondentID":4294967296'),
        ("08:15:00Z", "08:15:00.000Z"),
        ('"ModifiedBy":null,', ""),
        ('"Response":', '"Answers":{},"Response":'),
        ('"PICK_ONE"', '"REPEAT"'),
        ('"RADIO"', '"RANK"'),
        ('"Value":"31.50"', '"Value":31.50'),
        ('"Weight":-2.25', '"Weight":"-2.25"'),
        ('"HasResponse":true', '"HasResponse":false'),
        ('"HasResponse":true}', '"HasResponse":true,"ColumnID":1}'),
        ('"HasResponse":true', '"HasResponse":true,"Extra":1'),
        ('"FileSize":11,', ""),
        (',"OptionText":"Tiles"', ""),
    ],
)
def test_the_json_schema_rejects_a_wrong_document(old, new):
    assert not json_schema(2).is_valid(json.loads(spoilt(old, new)))


@pytest.mark.parametrize("wrong", ["null", "true", "[]", "{}"])
def test_the_json_schema_rejects_a_simple_answer_that_is_none(wrong):
    assert not json_schema(2).is_valid(json.loads(spoilt('"rain"', wrong, data="simple")))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<Version>2", "<Version>1"),
        (">created<", ">made<"),
        ("<Completed>1", "<Completed>2"),
        ("08:15:00Z", "08:15:00+03:00"),
        ("<Revision>1</Revision>", ""),
        ("<Revision>", "<Extra/><Revision>"),
        (">PICK_ONE<", ">REPEAT<"),
        ("<Weight>-2.25", "<Weight>-2.250001"),
        ("<HasResponse>true", "<HasResponse>1"),
        ("<ColumnID>1</ColumnID>", ""),
        ("<ObjectID>E3</ObjectID>", ""),
    ],
)
def test_the_xsd_rejects_a_wrong_document(old, new):
    assert not xml_schema(2).validate(etree.fromstring(spoilt(old, new, format="xml")))


@pytest.mark.parametrize("options", [{"rbr_link": True, "only": ("status",)}, {"only": ("evidence",)}])
def test_version_1_rejects_what_version_2_added(options):
    as_json = body(example(), **options).replace(b'"Version":2', b'"Version":1')
    as_xml = body(example(), format="xml", **options).replace(b"<Version>2", b"<Version>1")
    assert not json_schema(1).is_valid(json.loads(as_json))
    assert not xml_schema(1).validate(etree.fromstring(as_xml))
