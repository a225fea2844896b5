"""An XML instance: one filled-in XForm, as ODK Collect, KoboCollect and Enketo send it."""

import mimetypes
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from formrelay.base.clock import parse_moment
from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.record import Record
from formrelay.formats.xforms.matching import Node, Places, match_answers, sent_digest
from formrelay.formats.xforms.paths import name_in
from formrelay.formats.xforms.xml_input import Element, child, form_id, local_name, parse_xml
from formrelay.forms.answers import File
from formrelay.forms.model import Form
from formrelay.forms.uploads import Upload

INCOMPLETE = "*isIncomplete*"  # the part that marks a piece of a submission as not the last
_TEMPLATE = "{http://openrosa.org/javarosa}template"


class Instance(Struct, frozen=True):
    form_key: str | None
    version: str | None
    submitted_at: int | None  # only an export from another server says when
    nodes: Sequence[Node]

    def text_at(self, *paths: str) -> str | None:
        """The first value at one of `paths`."""
        return _text_at(self.nodes, *paths)

    @property
    def instance_id(self) -> str | None:
        return self.text_at("meta/instanceID")

    @property
    def deprecated_id(self) -> str | None:
        return self.text_at("meta/deprecatedID")


def is_blank_form(root: Element) -> bool:
    return local_name(root) == "html" and child(root, "head") is not None


def parse_instance(data: bytes, limits: Limits) -> Instance:
    limits.check("answers_bytes", len(data), "The XML instance")
    root = parse_xml(data, limits)
    if is_blank_form(root):
        raise BadContent("This XML is a blank form or a web page, not a filled-in instance. Send the saved answers.")
    submitted_at = None
    with suppress(BadContent):
        submitted_at = parse_moment(root.get("submissionDate", ""), "submissionDate")
    return Instance(
        form_id(root), root.get("version", "").strip() or None, submitted_at, _nodes(root, "", "", Places(limits))
    )


def read_instance(instance: Instance, form: Form, parts: Sequence[Upload], device_id: str | None) -> Record:
    parts = [part for part in parts if part.name != INCOMPLETE]
    by_name: dict[str, list[Upload]] = defaultdict(list)
    by_base_name: dict[str, list[Upload]] = defaultdict(list)
    for part in parts:
        by_name[_composed(part.name)].append(part)
        by_base_name[_base_name(part.name)].append(part)
    uses: Counter[str] = Counter()
    named: dict[str, Upload] = {}

    def find_file(node: Node) -> File:
        name = node.text.strip()
        namesakes = by_name.get(_composed(name)) or by_base_name.get(_base_name(name))
        if not namesakes:
            return File(name=name, type=mimetypes.guess_type(name)[0], size=None)
        # Some phones call every photo image.jpg. The parts of one name then come in the order of their answers.
        upload = namesakes[min(uses[namesakes[0].id], len(namesakes) - 1)]
        uses[namesakes[0].id] += 1
        named[upload.id] = upload
        return {**upload.as_answer(), "name": name}

    nodes = instance.nodes
    answers = match_answers(form, nodes, find_file)
    instance_id = instance.instance_id
    held = {(upload.name, upload.digest) for upload in named.values()}
    return Record(
        answers=answers,
        uploads=tuple(named.values()),
        key=instance_id,
        instance_id=instance_id,
        deprecated_id=instance.deprecated_id,
        by=_text_at(nodes, *form.username_paths)
        or _text_of(answers.get("username"))
        or _text_at(nodes, "meta/username", "meta/userID")
        or device_id
        or _text_at(nodes, *form.device_id_paths)
        or _text_of(answers.get("deviceid"))
        or _text_at(nodes, "meta/deviceID"),
        submitted_at=instance.submitted_at,
        unnamed_files=tuple(part for part in parts if (part.name, part.digest) not in held),
        sent_digest=sent_digest(nodes),
    )


def _nodes(parent: Element, path: str, place: str, places: Places) -> list[Node]:
    nodes = []
    seen: Counter[str] = Counter()
    for element in parent:
        # A repeat's template is not an entry, unless a tool has filled it in without taking the mark off.
        if _TEMPLATE in element.attrib and not "".join(element.itertext()).strip():
            continue
        name = local_name(element)
        seen[name] += 1
        here = places.counted(place + name + (f"[{seen[name]}]" if seen[name] > 1 else ""))
        text = (element.text or "") + "".join(inner.tail or "" for inner in element)
        nodes.append(Node(path + name, here, text, _nodes(element, f"{path}{name}/", f"{here}/", places)))
    return nodes


def _text_at(nodes: Sequence[Node], *paths: str) -> str | None:
    for node in nodes if paths else ():
        if node.path in paths and node.text.strip():
            return node.text.strip()
        if node.children and (text := _text_at(node.children, *paths)):
            return text
    return None


def _text_of(answer: object) -> str | None:
    return answer.strip() if isinstance(answer, str) else None


def _base_name(name: str) -> str:
    return name_in(_composed(name).replace("\\", "/"))


def _composed(name: str) -> str:
    """A file's name in one Unicode form. Apple's file systems write an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)
