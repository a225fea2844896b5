"""Reads an XForm. Its primary instance says which questions there are; its binds and controls say what they are."""

import re
from collections.abc import Collection, Iterator, Sequence

from lxml import etree
from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.xforms.choices import SELECT_CONTROLS, ChoiceFiles, select_question
from formrelay.formats.xforms.itemsets import Itemsets
from formrelay.formats.xforms.paths import is_metadata, name_in, resolve, with_keys
from formrelay.formats.xforms.texts import Texts
from formrelay.formats.xforms.xml_input import Element, attribute, child, children, form_id, local_name
from formrelay.forms.groups import add_group
from formrelay.forms.model import BoxInput, Form, Group, Question
from formrelay.forms.uploads import Upload

_INPUTS: dict[str, BoxInput] = {  # by the type of a bind or of a row of an XLSForm, in lower case
    **dict.fromkeys(("int", "integer", "long", "decimal", "double", "float", "range"), "number"),
    **dict.fromkeys(("date", "today"), "date"),
    "time": "time",
    **dict.fromkeys(("datetime", "start", "end"), "datetime"),
    **dict.fromkeys(("geopoint", "geotrace", "geoshape", "start-geopoint", "background-geopoint"), "geo"),
}
_CONTROLS = SELECT_CONTROLS | {"input", "textarea", "secret", "upload", "range", "trigger"}
# A path in a formula, which may stand in quotes as the second argument of jr:choice-name().
_PATH = re.compile(
    r"""(?P<quote>['"]?) *(?<![\w)\]])(?P<path>(?:\.\.)?(?:/[^\W\d][\w.:-]*|/\.\.)+) *(?P=quote)|'[^']*'|"[^"]*\""""
)
_NOTHING = etree.Element("nothing")


def encrypted(place: str) -> BadContent:
    return BadContent(
        f"The form is encrypted ({place}), so conditions could not read its answers. Publish it without the key."
    )


def no_questions() -> BadContent:
    return BadContent("The form has no questions: it holds nothing but notes and empty groups.")


def box_question(path: str, text: str, kind: str, appearance: str) -> Question:
    multiline = "multiline" in appearance.lower().split()
    box_input = _INPUTS.get(kind.lower(), "text")
    return Question(path, "MULTI_LINE" if multiline else "SINGLE_LINE", text, input=box_input, path=path)


def read_xform(
    root: Element,
    *,
    fallback_key: str,
    language: str | None,
    media: Sequence[Upload],
    limits: Limits,
    notes: Collection[str] | None = None,
) -> Form:
    """Read an XForm. `notes` are the paths of its notes, if known; an XForm itself only hints at them."""
    model, data = model_and_data(root)
    for submission in children(model, "submission"):
        if attribute(submission, "base64RsaPublicKey"):
            raise encrypted(f"<submission> on line {submission.sourceline} has a base64RsaPublicKey")
    texts = Texts(model, language)
    reader = _Reader(root, texts, Itemsets(model, texts, ChoiceFiles(media, limits)), notes, limits)
    questions = tuple(reader.questions([data], ""))
    if not questions:
        raise no_questions()
    key = form_id(data) or fallback_key
    return Form(
        key=key,
        name=root.findtext("{*}head/{*}title", "").strip() or key,
        questions=with_keys(questions, {}),
        instance_name=reader.instance_name(),
        groups=tuple(reader.groups),
        source="xform",
        source_version=data.get("version", "").strip() or None,
        display_only=tuple(reader.display_only),
        username_paths=reader.preloaded("username"),
        device_id_paths=reader.preloaded("deviceid"),
    )


def model_and_data(root: Element) -> tuple[Element, Element]:
    model = root.find("{*}head/{*}model")
    if model is None:
        hint = " It looks like a filled-in instance: submit it to its form." if root.get("id") else ""
        raise BadContent(f"This XML is not an XForm: <{local_name(root)}> has no <h:head> with a <model>.{hint}")
    instance = child(model, "instance")
    if instance is None or not len(instance):
        raise BadContent(f"<model> on line {model.sourceline} needs a first <instance> that holds the form's fields.")
    return model, instance[0]


class _Reader:
    def __init__(
        self, root: Element, texts: Texts, itemsets: Itemsets, notes: Collection[str] | None, limits: Limits
    ) -> None:
        self.display_only: list[str] = []
        self.groups: list[Group] = []
        self._group_at: dict[str, int | None] = {}  # by the path of a control, a repeat, or a group with a ref
        self._texts = texts
        self._itemsets = itemsets
        self._notes = notes
        self._limits = limits
        self._option_count = 0
        binds = list(root.iterfind("{*}head/{*}model//{*}bind"))
        self._binds: dict[str, dict[str, str]] = {}
        for bind in binds:
            settings = self._binds.setdefault(resolve(bind.get("nodeset") or bind.get("ref", ""), ""), {})
            settings.update((name.rpartition("}")[2], value.strip()) for name, value in bind.items())
        self._bound = {bind.get("id"): bind.get("nodeset", "") for bind in binds if bind.get("id")}
        self._set_by_action = {name_in(action.get("ref", "").strip()) for action in root.iter("{*}setvalue")}
        self._controls: dict[str, Element] = {}
        self._repeat_texts: dict[str, str] = {}
        for body in children(root, "body"):
            self._read_body(body, "", None)
        self._check_controls(model_and_data(root)[1])

    def _read_body(self, parent: Element, context: str, group: int | None) -> None:
        for element in parent:
            kind = local_name(element)
            reference = element.get("ref") or element.get("nodeset") or self._bound.get(element.get("bind", ""))
            path = resolve(reference, context) if reference else context
            if kind in _CONTROLS and reference:
                self._controls.setdefault(path, element)
                self._group_at.setdefault(path, group)
            elif kind == "repeat":
                self._repeat_texts[path] = self._texts.label(element) or self._texts.label(parent)
                self._group_at.setdefault(path, group)
                self._read_body(element, path, None)
            elif kind == "group":
                inner = add_group(self.groups, self._heading(element), group)
                if reference:
                    self._group_at.setdefault(path, inner)
                self._read_body(element, path, inner)

    def _heading(self, group: Element) -> str:
        inner = [each for each in group if local_name(each) not in ("label", "hint")]
        if len(inner) == 1 and local_name(inner[0]) == "repeat" and not self._texts.label(inner[0]):
            return ""  # the label is the repeat's
        # pyxform moves the label of a table-list into a note.
        moved = inner and name_in(inner[0].get("ref", "")).startswith("generated_table_list_label_")
        return self._texts.label(inner[0] if moved else group)

    def instance_name(self) -> str:
        def reference(found: re.Match[str]) -> str:
            path = resolve(found["path"], "meta/instanceName") if found["path"] else ""
            known = path in self._binds or path in self._group_at
            return f"{found['quote']}${{{path}}}{found['quote']}" if known else found[0]

        return _PATH.sub(reference, self._binds.get("meta/instanceName", {}).get("calculate", ""))

    def _check_controls(self, data: Element) -> None:
        paths = set(_paths(data, ""))
        for path, control in self._controls.items():
            if path not in paths:
                raise BadContent(
                    f"<{local_name(control)}> on line {control.sourceline} asks for {quoted(path)}, "
                    "which is not in the form's <instance>. Add it there, or fix the ref."
                )

    def questions(self, copies: list[Element], prefix: str, group: int | None = None) -> Iterator[Question]:
        """The questions of a group or repeat. An instance may hold several copies: a template and entries."""
        by_name: dict[str, list[Element]] = {}
        for copy in copies:
            for element in copy:
                by_name.setdefault(local_name(element), []).append(element)
        for name, elements in by_name.items():
            path = prefix + name
            if is_metadata(path):
                continue
            here = self._group_at.get(path, group)
            if path in self._repeat_texts:
                if inner := tuple(self.questions(elements, path + "/")):
                    text = self._repeat_texts[path] or name
                    yield Question(path, "REPEAT", text, questions=inner, path=path, group=here)
            elif any(map(len, elements)):
                yield from self.questions(elements, path + "/", here)
            elif self._is_note(path, elements[0]):
                self.display_only.append(path)
            elif path != "meta":
                yield replace(self._question(path), group=here)

    def preloaded(self, name: str) -> tuple[str, ...]:
        """The paths that a phone fills with its property of that name."""
        return tuple(
            path
            for path, bind in self._binds.items()
            if bind.get("preload") == "property" and bind.get("preloadParams", "").lower().removeprefix("uri:") == name
        )

    def _is_note(self, path: str, element: Element) -> bool:
        bind, control = self._binds.get(path, {}), self._controls.get(path, _NOTHING)
        if bind.get("calculate") or bind.get("preload") or name_in(path) in self._set_by_action:
            return False
        if self._notes is not None:
            return path in self._notes
        filled = (
            (element.text or "").strip()
            or "ex:" in control.get("appearance", "")
            or any(group.get("intent") for group in control.iterancestors())
        )
        shown = local_name(control) == "input" and bind.get("readonly") == "true()" and _type(bind) in ("", "string")
        return shown and not filled

    def _question(self, path: str) -> Question:
        bind, control = self._binds.get(path, {}), self._controls.get(path, _NOTHING)
        kind, appearance = local_name(control), control.get("appearance", "")
        text = self._texts.label(control) or name_in(path)
        if kind in SELECT_CONTROLS or control.get("query"):
            options = self._itemsets.options(control)
            self._option_count += len(options)
            self._limits.check("options", self._option_count, "The number of options")
            return select_question(path, text, kind if kind in SELECT_CONTROLS else "select1", appearance, options)
        if kind == "upload" or _type(bind) == "binary":
            return Question(path, "FILE_UPLOAD", text, path=path)
        return box_question(path, text, _type(bind) or kind, "multiline" if kind == "textarea" else appearance)


def _type(bind: dict[str, str]) -> str:
    return bind.get("type", "").rpartition(":")[2].lower()


def _paths(parent: Element, prefix: str) -> Iterator[str]:
    for element in parent:
        yield (path := prefix + local_name(element))
        yield from _paths(element, path + "/")
