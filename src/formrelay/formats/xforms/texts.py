"""Chooses one of a form's languages, which are named like `French (fr)`, and reads an XForm's labels in it."""

import re
from collections.abc import Sequence

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.xforms.paths import name_in
from formrelay.formats.xforms.xml_input import Element, child, children, local_name

_ITEXT = re.compile(r"""\s*jr:itext\(\s*['"](.*)['"]\s*\)\s*""")
_UNTRANSLATED = "-"  # what pyxform writes for an empty cell


class Texts:
    def __init__(self, model: Element, language: str | None) -> None:
        translations = model.findall("{*}itext/{*}translation")
        names = [translation.get("lang", "") for translation in translations]
        wanted = choose_language(language, names) if language else None
        # A text that the language lacks comes from the default one, or else from the first that has it.
        translations.sort(
            key=lambda each: (each.get("lang") != wanted, "default" not in each.attrib, each.get("lang") != "default")
        )
        self.language = translations[0].get("lang", "") if translations else ""
        self._texts: dict[str, str] = {}
        for translation in translations:
            for text in children(translation, "text"):
                if (name := text.get("id", "")) not in self._texts and (words := _plain_value(text)):
                    self._texts[name] = words

    def by_id(self, name: str) -> str:
        return self._texts.get(name, "")

    def label(self, element: Element) -> str:
        """The label of a control, a group or an item. Empty if it has none."""
        label = child(element, "label")
        if label is None:
            return ""
        reference = _ITEXT.fullmatch(label.get("ref", ""))
        return (self.by_id(reference[1]) if reference else "") or _words(label)


def _plain_value(text: Element) -> str:
    """The words of a translated text, without its picture or sound."""
    forms = {value.get("form"): _words(value) for value in children(text, "value")}
    words = forms.get(None) or forms.get("long") or forms.get("short") or ""
    return "" if words == _UNTRANSLATED else words


def _words(element: Element) -> str:
    """The text of an element. An answer that is shown inside it is written as in an XLSForm: `${name}`."""
    pieces = [element.text or ""]
    for inner in element:
        if local_name(inner) == "output":
            pieces.append("${" + name_in((inner.get("value") or inner.get("ref") or "").strip()) + "}")
        pieces += [*inner.itertext(), inner.tail or ""]
    return "".join(pieces).strip()


def choose_language(wanted: str, languages: Sequence[str]) -> str:
    """The language that has `wanted` as its full name, its name alone or its code."""
    if wanted in languages:
        return wanted
    folded = wanted.strip().casefold()
    found = [language for language in languages if folded in _spellings(language)]
    if len(found) == 1:
        return found[0]
    if not languages:
        raise BadContent(f"The form has no language {quoted(wanted)}: it names none. Leave the language out.")
    problem = "more than one language called" if found else "no language"
    raise BadContent(f"The form has {problem} {quoted(wanted)}. Use one of {', '.join(map(quoted, languages))}.")


def _spellings(language: str) -> set[str]:
    name, _, code = language.casefold().partition("(")
    return {language.casefold().strip(), name.strip(), code.rstrip(") ").strip()}
