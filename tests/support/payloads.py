"""Builds payloads, and reads them as a receiver would."""

import json
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from lxml import etree
from msgspec.structs import replace

from formrelay.base.limits import Limits
from formrelay.forms.label import bind_label
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.schemas import read_schema
from formrelay.payloads.sender import build_payload
from tests.support.example import example_revision
from tests.support.samples import EXAMPLES

every_example = pytest.mark.parametrize("path", sorted((EXAMPLES / "payloads").iterdir()), ids=lambda path: path.name)


class NamedLinks:
    def file(self, file_id):
        return f"https://relay.example/files/{file_id}"

    def report(self):
        return "https://relay.example/report"

    def report_pdf(self):
        return "https://relay.example/report.pdf"


class OpaqueLinks(NamedLinks):
    """Links that say nothing of the file, as in the examples."""

    def file(self, file_id):
        return "https://relay.example/link"


@cache
def _labelled_example():
    revision = example_revision()
    return replace(revision, form=bind_label(revision.form, None))


def example(**changes):
    """The example submission, with its label, and with the same file id each time."""
    return replace(_labelled_example(), **changes)


def body(revision, event="created", **options):
    return build_payload(revision, event, PayloadOptions(**options), NamedLinks(), Limits())


def payload(revision, event="created", **options):
    return json.loads(body(revision, event, **options))


@cache
def json_schema(version):
    return Draft202012Validator(json.loads(read_schema(f"payload-v{version}.json")))


@cache
def xml_schema(version):
    return etree.XMLSchema(etree.fromstring(read_schema(f"payload-v{version}.xsd")))


def _spelt(text):
    return ("number", text)


def exactly(data, kind):
    """A document with its key order and the spelling of its numbers, and without its indentation."""
    if kind == "json":
        return json.loads(data, object_pairs_hook=list, parse_float=_spelt, parse_int=_spelt)
    return etree.tostring(etree.fromstring(data, etree.XMLParser(remove_blank_text=True)))
