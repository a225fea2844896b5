"""What a sender's document says, whichever format carries it. Key order here is the order on the wire."""

from collections.abc import Iterable, Iterator
from typing import Any

from formrelay.base.clock import iso_seconds
from formrelay.base.exact_json import Number
from formrelay.forms.answers import Revision
from formrelay.forms.fields import Field, Item
from formrelay.forms.label import render_label
from formrelay.forms.model import Question
from formrelay.payloads.links import Links, file_link, file_size
from formrelay.payloads.options import PayloadOptions

Members = dict[str, Any]
Response = Iterator[tuple[Members, Iterator[Members]]]
"""Each question with its fields, made only as they are read, since a full document can be vast."""


def head(revision: Revision, event: str, options: PayloadOptions, links: Links) -> Members:
    """All that comes before the answers."""
    present = event != "deleted"
    respondent = {
        "RespondentID": revision.respondent_id,
        "SurveyID": revision.form_id,
        "SurveyName": revision.form.name,
        "Completed": int(revision.completed),
        "SubmitDateTime": iso_seconds(revision.submitted_at),
        "ResponseLabel": render_label(revision) if present else "",
        "SubmissionID": revision.submission_id,
        "SubmissionKey": revision.key,
        "SubmittedBy": revision.by if present else None,
        "Revision": revision.number,
        "ModifiedDateTime": None if revision.modified_at is None else iso_seconds(revision.modified_at),
        "ModifiedBy": revision.modified_by,
    }
    if options.rbr_link and present:
        respondent["rbrLink"] = links.report()
        if options.version_number >= 2:
            respondent["rbrPdfLink"] = links.report_pdf()
    return {"Version": options.version_number, "Event": event, "Respondent": respondent}


def response(items: Iterable[Item], version: int, links: Links) -> Response:
    for item in items:
        yield _question(item), _fields(item, version, links)


def _question(item: Item) -> Members:
    question = item.question
    members: Members = {
        "QuestionID": question.id,
        "QuestionType": question.type,
        "CustomQuestionID": question.key,
        "QuestionText": question.text,
    }
    if item.entries:
        members["RepeatPath"] = item.repeat_path
    return members


def _fields(item: Item, version: int, links: Links) -> Iterator[Members]:
    question = item.question
    for field in item.fields:
        option = field.option
        members: Members = {
            "AnswerID": question.answer_id if option is None else option.id,
            "AnswerType": field.type,
            "CustomAnswerID": None if option is None else option.key,
            "AnswerText": None if option is None else option.text,
            "Value": field.value,
            "Weight": None if field.weight is None else Number(field.weight),
            "HasResponse": field.value is not None,
        }
        if column := field.column:
            members |= {"ColumnID": column.id, "CustomColumnID": column.key, "ColumnText": column.text}
            if field.cell_option:
                members |= {"CustomOptionID": field.cell_option.key, "OptionText": field.cell_option.text}
        elif field.type == "FILE":
            members |= _file_members(field, version, links)
        elif field.type == "OBJECT":
            members |= _object_members(question, field)
        yield members


def _file_members(field: Field, version: int, links: Links) -> Members:
    file = field.file
    members: Members = {"Value": file and (file_link(file, links) or file["name"])}
    if version >= 2:
        members["ContentType"] = file and file["type"]
        members["FileSize"] = file and file_size(file)
        members["OriginalFilename"] = file and file["name"]
    return members


def _object_members(question: Question, field: Field) -> Members:
    if question.type == "LOOKUP":
        return {"DataModelID": question.model_id}
    if field.looked_up is None:
        return {"DataModelID": None, "Object": None}
    looked_up = {"ObjectID": field.looked_up["id"], "ObjectName": field.looked_up["name"]}
    return {"DataModelID": question.model_id, "Object": looked_up}
