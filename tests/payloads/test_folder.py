import json

from hypothesis import given, settings
from hypothesis import strategies as st

from formrelay.base.limits import Limits
from formrelay.forms.model import Form, Question
from formrelay.payloads.folder import lay_out, safe_name
from formrelay.payloads.options import PayloadOptions
from tests.support.payloads import NamedLinks, example


def upload(key):
    return Question(key, "FILE_UPLOAD", key)


def held(name, file_id="f"):
    return {"name": name, "type": None, "size": 1, "id": file_id}


def laid_out(questions, answers, **options):
    revision = example(form=Form("form", "Form", tuple(questions)), answers=answers)
    layout = lay_out(revision, "created", PayloadOptions(**options), NamedLinks(), Limits())
    document = json.loads(b"".join(layout.payload))
    return layout, [field["Value"] for question in document["Response"] for field in question["Fields"]]


def test_files_are_named_by_question_entry_and_position_and_the_payload_gives_those_names():
    questions = [upload("photo"), Question("members", "REPEAT", "", questions=(upload("face"),)), upload("scans")]
    elsewhere = {"name": "far.png", "type": None, "size": 1, "url": "https://example.org/far.png"}
    answers = {
        "scans": [held("a.pdf"), elsewhere, held("no extension")],
        "photo": [held("IMG 1.jpg", "one")],
        "members": [{}, {"face": [held("x.tar.png", "one")]}],
    }
    layout, values = laid_out(questions, answers)
    assert list(layout.files) == ["photo.jpg", "members-2-face.png", "scans-1.pdf", "scans-3"]
    assert values == ["photo.jpg", "members-2-face.png", "scans-1.pdf", "https://example.org/far.png", "scans-3"]
    assert (layout.payload_name, layout.files["photo.jpg"]["id"]) == ("submission.json", "one")
    assert laid_out(questions, answers, only=("face",))[1] == ["members-2-face.png"]


def test_no_two_files_share_a_name():
    keys = ["submission", "a/b", "a_b", "A_B", "a_b_2"]
    layout, values = laid_out(map(upload, keys), {key: [held("x.json")] for key in keys})
    assert values == list(layout.files) == ["submission_2.json", "a_b.json", "a_b_2.json", "A_B_3.json", "a_b_2_2.json"]


@settings(derandomize=True, database=None)
@given(st.text() | st.text("./\\ ~\n\0é") | st.text("é. ", min_size=150))
def test_any_text_gives_one_visible_name(text):
    name = safe_name(text)
    assert 0 < len(name.encode()) <= 201 and name == name.strip(". ") and not set(name) & set("/\\\n\r\0")
