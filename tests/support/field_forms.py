"""Small forms and records, written as the field tools write them."""

import io

import openpyxl

from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.formats.form_file import read_form_file
from formrelay.formats.xforms.instance import parse_instance, read_instance
from formrelay.forms.fields import flatten

YES_NO = "list_name|name|label\nyn|yes|Yes\nyn|no|No"


def xlsform(survey, **sheets):
    """A sheet is lines of cells with `|` between them."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, text in {"survey": survey, **sheets}.items():
        sheet = workbook.create_sheet(name)
        for line in text.strip().splitlines():
            sheet.append([cell.strip() or None for cell in line.split("|")])
    saved = io.BytesIO()
    workbook.save(saved)
    return saved.getvalue()


def xform(fields, model="", body=""):
    return f"""<h:html xmlns="http://www.w3.org/2002/xforms" xmlns:h="http://www.w3.org/1999/xhtml"
        xmlns:orx="http://openrosa.org/xforms"><h:head><h:title>Visit</h:title>
        <model><instance><data id="visit" version="7">{fields}</data></instance>{model}</model>
        </h:head><h:body>{body}</h:body></h:html>""".encode()


def publish(data, filename="visit.xlsx", key=None, language=None, media=(), **limits):
    data = data if isinstance(data, bytes) else exact_json.encode(data)
    return read_form_file(data, filename=filename, key=key, language=language, media=media, limits=Limits(**limits))


def form_of(rows, **sheets):
    return publish(xlsform("type|name|label|appearance|calculation\n" + rows.strip(), **sheets)).form


def fill_in(form, fields, parts=(), device_id=None):
    return read_instance(parse_instance(f"<data>{fields}</data>".encode(), Limits()), form, parts, device_id)


def values(form, record):
    return [field.value for item in flatten(form, record.answers) for field in item.fields]


def options(question):
    return {option.key: option.text for option in question.options}
