import json

from lxml import etree

from formrelay.base.limits import Limits
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.sender import build_payload
from tests.support.payloads import OpaqueLinks, every_example, exactly, example, json_schema, xml_schema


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
