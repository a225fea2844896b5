import json

import pytest
from lxml import etree

from formrelay.destinations.payload_options import PayloadOptions
from formrelay.limits import Limits
from formrelay.payloads.sender import build_payload
from tests.payloads.reading import OpaqueLinks, example, json_schema, xml_schema
from tests.support.samples import EXAMPLES

every_example = pytest.mark.parametrize("path", sorted((EXAMPLES / "payloads").iterdir()), ids=lambda path: path.name)


def spelt(text):
    return ("number", text)


def exactly(data, kind):
    """A document with its key order and the spelling of its numbers, and without its indentation."""
    if kind == "json":
        return json.loads(data, object_pairs_hook=list, parse_float=spelt, parse_int=spelt)
    return etree.tostring(etree.fromstring(data, etree.XMLParser(remove_blank_text=True)))


@every_example
def test_the_example_submission_gives_the_example_payload(path):
    data, version = path.stem.split("-v")
    options = PayloadOptions(format=path.suffix[1:], data=data, version=int(version))
    built = build_payload(example(), "created", options, OpaqueLinks(), Limits())
    assert exactly(built, options.format) == exactly(path.read_bytes(), options.format)


@every_example
def test_the_example_payload_is_valid(path):
    version = int(path.stem[-1])
    if path.suffix == ".json":
        json_schema(version).validate(json.loads(path.read_bytes()))
    else:
        xml_schema(version).assertValid(etree.parse(path))
