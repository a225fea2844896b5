"""Finds the choices of an XForm's select: in its items, in a secondary instance, or in a file."""

import re
from collections.abc import Iterator

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.xforms.choices import SEARCH, ChoiceFiles, Row, distinct_options, row_of
from formrelay.formats.xforms.paths import name_in
from formrelay.formats.xforms.texts import Texts
from formrelay.formats.xforms.xml_input import Element, child, children, local_name
from formrelay.forms.model import Option
from formrelay.forms.values import read_weight

ITEMSETS_FILE = "itemsets.csv"  # holds the choices of every `select_one_external`

_INSTANCE = re.compile(r"""\s*(?:randomize\(\s*)?instance\(\s*['"]([^'"]*)['"]\s*\)([\w./:-]*)""")
_ITEXT = re.compile(r"jr:itext\((.*)\)")
_PREDICATE = re.compile(r"\[[^\[\]]*\]")


class Itemsets:
    def __init__(self, model: Element, texts: Texts, files: ChoiceFiles) -> None:
        self._instances = {instance.get("id"): instance for instance in children(model, "instance")}
        self._texts = texts
        self._files = files
        self._lists: dict[tuple[str, ...], tuple[Option, ...]] = {}  # questions that share a list share its options

    def options(self, control: Element) -> tuple[Option, ...]:
        if query := _INSTANCE.match(control.get("query", "")):
            return self._external(query[1])
        itemset = child(control, "itemset")
        options = self._itemset(itemset) if itemset is not None else distinct_options(self._items(control))
        if search := SEARCH.search(control.get("appearance", "")):
            return self._files.searched(search[1] + ".csv", options, self._texts.language)
        return options

    def _items(self, control: Element) -> Iterator[Option]:
        for item in control.iter("{*}item"):
            key = item.findtext("{*}value", "").strip()
            yield Option(key, self._texts.label(item) or key)

    def _itemset(self, itemset: Element) -> tuple[Option, ...]:
        source = _INSTANCE.match(_without_predicates(itemset.get("nodeset", "")))
        if source is None:  # the choices are earlier answers
            return ()
        if source[1] not in self._instances:
            raise BadContent(f"<itemset> on line {itemset.sourceline}: there is no <instance id={quoted(source[1])}>.")
        value, label = (_reference(child(itemset, name)) for name in ("value", "label"))
        wanted = (source[1], source[2], value, label)
        if wanted not in self._lists:
            self._lists[wanted] = distinct_options(self._listed(*wanted))
        return self._lists[wanted]

    def _listed(self, name: str, steps: str, value: str, label: str) -> Iterator[Option]:
        instance = self._instances[name]
        if source := instance.get("src"):
            for row in self._files.rows(name_in(source), value):
                yield self._option(row, value, label)
            return
        last = name_in(steps).rpartition(":")[2]
        for item in instance.iterdescendants():
            if local_name(item) == last:
                row = row_of(item)
                weight = row.get("weight") or row.get("Weight")
                place = f"The weight of {quoted(row.get(value, ''))} in <instance id={quoted(name)}>"
                yield self._option(row, value, label, read_weight(weight, place) if weight else None)

    def _option(self, row: Row, value: str, label: str, weight: str | None = None) -> Option:
        key = row.get(value, "")
        if translated := _ITEXT.fullmatch(label):
            text = self._texts.by_id(row.get(translated[1].strip(), ""))
        else:
            text = row.get(f"{label}::{self._texts.language}") or row.get(label, "")
        return Option(key, text or key, weight)

    def _external(self, list_name: str) -> tuple[Option, ...]:
        if (list_name,) not in self._lists:
            rows = self._files.rows(ITEMSETS_FILE)
            listed = (row for row in rows if list_name in (row.get("list_name"), row.get("list name")))
            self._lists[list_name,] = distinct_options(self._option(row, "name", "label") for row in listed)
        return self._lists[list_name,]


def _reference(element: Element | None) -> str:
    return "" if element is None else element.get("ref", "").strip().removeprefix("./")


def _without_predicates(nodeset: str) -> str:
    while (shorter := _PREDICATE.sub("", nodeset)) != nodeset:
        nodeset = shorter
    return nodeset
