import pytest

from formrelay.base.clock import iso
from formrelay.base.errors import BadContent
from formrelay.formats.kobo import is_page, kobo_version, read_kobo_record, read_page
from formrelay.formats.record import record_fingerprint
from formrelay.forms.answers import files_in
from tests.support.example import decoded
from tests.support.field_forms import YES_NO, form_of, options, publish, xlsform


def row(kind, name=None, **more):
    return {"type": kind} | ({"$autoname": name, "label": [name, f"{name} (fr)"]} if name else {}) | more


def asset(*survey, **settings):
    choices = [{"list_name": "yn", "$autovalue": key, "label": [key.title(), None]} for key in ("yes", "no")]
    content = {"survey": survey, "choices": choices, "settings": settings, "translations": ["English", "French (fr)"]}
    return {"uid": "aXy", "name": "Wells", "version_id": "v2", "content": content}


ASSET = asset(
    row("select_multiple", "_1st", select_from_list_name="yn", _or_other=True),
    row("begin_group", "home"),
    row("text", "street"),
    row("begin_repeat", "kids"),
    row("image", "photo"),
    row("end_repeat"),
    row("end_group"),
)


@pytest.fixture(scope="module")
def form():
    return publish(ASSET).form


def read(form, members):
    return read_kobo_record(decoded({"_id": 41} | members), form)


def test_an_asset_is_a_form_with_a_last_question_for_the_validation_status(form):
    assert (form.key, form.name, form.source, form.source_version) == ("aXy", "Wells", "kobo", "v2")
    assert [each.key for each in form.questions] == ["_1st", "_1st_other", "street", "kids", "_validation_status"]
    assert options(form.by_key["_1st"]) == {"yes": "Yes", "no": "No", "other": "Other"}


def test_a_text_that_a_language_lacks_comes_from_the_default_one():
    question = publish(ASSET, language="fr").form.by_key["_1st"]
    assert (question.text, question.options[0].text) == ("_1st (fr)", "Yes")


def test_a_version_of_an_asset_has_the_assets_key():
    version = {"uid": "v1", "url": "https://example.org/api/v2/assets/aXy/versions/v1/", "content": ASSET["content"]}
    assert (publish(version).form.key, publish(version).form.source_version) == ("aXy", "v1")


def test_phones_are_served_the_same_questions(form):
    served = publish(publish(ASSET).xform).form
    assert (served.key, served.source_version, served.questions) == ("aXy", "v2", form.questions[:-1])


def test_an_asset_that_pyxform_refuses_is_still_a_form():
    file = publish(asset(row("text", "a", relevant="${gone} = 1")))
    assert (file.form.questions[0].key, file.xform) == ("a", None)


def test_an_encrypted_asset_is_refused():
    with pytest.raises(BadContent, match="encrypted"):
        publish(asset(row("text", "a"), public_key="AAAA"))


def test_score_rank_and_matrix_groups_have_the_paths_that_kobo_deploys():
    file = publish(
        asset(
            *(row("begin_score", "s", **{"kobo--score-choices": "yn"}), row("score__row", "a"), row("end_score")),
            *(row("begin_rank", "r", **{"kobo--rank-items": "yn"}), row("rank__level", "b"), row("end_rank")),
            *(row("begin_kobomatrix", "m", **{"kobo--matrix_list": "yn"}), row("integer", "c"), row("end_kobomatrix")),
        )
    )
    assert [(each.path, each.type) for each in file.form.questions[:-1]] == [
        ("s/s_header", "PICK_ONE"),
        ("s/a", "PICK_ONE"),
        ("r/b", "DROPDOWN"),
        ("m_yes/m_yes_c", "SINGLE_LINE"),
        ("m_no/m_no_c", "SINGLE_LINE"),
    ]
    assert publish(file.xform).form.questions == file.form.questions[:-1]


def test_an_xlsform_that_kobo_exported_may_hold_its_groups():
    survey = "type|name|label|kobo--score-choices\nbegin_score|s|S|yn\nscore__row|a|A\nend_score"
    assert options(publish(xlsform(survey, choices=YES_NO)).form.by_key["a"]) == {"yes": "Yes", "no": "No"}


def test_system_keys_describe_the_record_and_are_no_answers(form):
    members = {
        "_1st": "no yes",
        "_2nd": 1.5,
        "old_group/street": "Main",
        "meta/instanceID": "uuid:new",
        "meta/deprecatedID": "uuid:old",
        "formhub/uuid": "f",
        "__version__": "v1",
        "_geolocation": [1, 2],
        "_submission_time": "2026-03-02T11:15:00",
        "_submitted_by": "ana",
    }
    record = read(form, members)
    assert record.answers == {"_1st": ["yes", "no"], "street": "Main", "_2nd": "1.5"}
    assert (record.key, record.instance_id, record.deprecated_id, record.by) == ("41", "uuid:new", "uuid:old", "ana")
    assert (iso(record.submitted_at), kobo_version(members)) == ("2026-03-02T11:15:00.000Z", "v1")


def test_the_validation_status_is_an_answer_but_not_in_the_fingerprint(form):
    for each in (form, form_of("text|street|Street")):
        before = read(each, {"home/street": "Main", "_validation_status": {}})
        after = read(each, {"home/street": "Main", "_validation_status": {"uid": "validation_status_approved"}})
        assert after.answers == before.answers | {"_validation_status": "validation_status_approved"}
        assert record_fingerprint(after) == record_fingerprint(before)


def test_attachments_are_found_by_their_stored_name_or_their_place(form):
    names = ["my pic (1).jpg", "same.jpg", "same.jpg", "renamed.jpg", "gone.jpg"]
    attachments = [
        {"filename": "ana/x/my_pic_1_Ab3dE7f.jpg", "download_url": "1"},
        {"filename": "ana/x/same.jpg", "download_url": "3", "question_xpath": "home[1]/kids[3]/photo"},
        {"filename": "ana/x/same.jpg", "download_url": "2", "question_xpath": "home[1]/kids[2]/photo"},
        {"filename": "ana/x/other.jpg", "download_url": "4", "question_xpath": "home/kids[4]/photo"},
        {"filename": "ana/x/gone.jpg", "download_url": "5", "is_deleted": True},
    ]
    record = read(form, {"home/kids": [{"home/kids/photo": name} for name in names], "_attachments": attachments})
    found = [(file["name"], file.get("url")) for file in files_in(form, record.answers)]
    assert found == list(zip(names, ["1", "2", "3", "4", None], strict=True))


def test_a_page_gives_its_records_and_is_refused_as_one_record(form):
    document = decoded({"count": 7, "next": "https://example.org/2", "results": [{"_id": 1}]})
    page = read_page(document)
    assert (is_page(document), page.count, page.next, len(page.records)) == (True, 7, "https://example.org/2", 1)
    with pytest.raises(BadContent, match="page of records"):
        read_kobo_record(document, form)
