import json

import pytest

from tests.cli.commands import failure, run
from tests.support.api import VISITS
from tests.support.payloads import exactly
from tests.support.samples import EXAMPLES, sample

MODELS = (f"--model=sites={EXAMPLES / 'sites.csv'}", f"--model=equipment={EXAMPLES / 'equipment.csv'}")
EXAMPLE = ("preview", EXAMPLES / "form.json", EXAMPLES / "submission.json", *MODELS)
CONDITIONS = [line.split("\t") for line in (EXAMPLES / "conditions.tsv").read_text("utf-8").splitlines()[1:]]


@pytest.fixture
def preview(tmp_path):
    def with_files(name, content, *flags, form=VISITS):
        (tmp_path / "form.json").write_text(form if isinstance(form, str) else json.dumps(form))
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return run("preview", tmp_path / "form.json", tmp_path / name, "--data=simple", *flags)

    return with_files


def answers(finished):
    assert finished.status == 0, finished
    return [json.loads(line)["Answers"] for line in finished.out.splitlines()]


@pytest.mark.parametrize("path", sorted((EXAMPLES / "payloads").iterdir()), ids=lambda path: path.name)
def test_the_example_gives_each_example_payload(path):
    (data, version), kind = path.stem.split("-v"), path.suffix[1:]
    finished = run(*EXAMPLE, "--format", kind, "--data", data, "--version", version)
    assert (finished.status, finished.err) == (0, "")
    assert exactly(finished.out.encode(), kind) == exactly(path.read_bytes(), kind)


@pytest.mark.parametrize(("condition", "result"), CONDITIONS)
def test_each_example_condition_gives_its_status(condition, result):
    finished = run(*EXAMPLE, "--when", condition)
    assert finished.status == {"true": 0, "false": 1, "refused": 2}[result]
    assert bool(finished.out) == (result == "true")
    assert ("at position" in finished.err) == (result == "refused")


def test_models_are_numbered_in_the_order_given():
    payload = json.loads(run(*EXAMPLE[:3], *reversed(MODELS), "--only", "site,equipment").out)
    assert [(each["CustomQuestionID"], each["Fields"][0]["DataModelID"]) for each in payload["Response"]] == [
        ("site", 2),
        ("equipment", 1),
    ]


def test_xml_comes_inside_an_object_where_json_is_asked_for():
    assert json.loads(run(*EXAMPLE, "--format=xml", "--json").out)["document"] == run(*EXAMPLE, "--format=xml").out


def test_an_instance_brings_the_files_beside_it(preview, tmp_path):
    (tmp_path / "roof.jpg").write_bytes(b"12345")
    (sent,) = answers(preview("visit.xml", "<data><status>unsafe</status><photo>roof.jpg</photo></data>"))
    assert (sent["status"], sent["photo"][0]["size"], sent["photo"][0]["type"]) == ("unsafe", 5, "image/jpeg")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("visits.jsonl", '{"answers": {"status": "safe"}}\n{"answers": {"status": "unsafe"}}\n'),
        ("visits.csv", "Status;note\r\nsafe;\r\nunsafe;\r\n"),
        ("page.json", {"count": 2, "results": [{"_id": n, "_uuid": n, "status": n} for n in ("safe", "unsafe")]}),
    ],
)
def test_a_file_of_several_records_gives_a_payload_for_each_that_matches(preview, name, content):
    assert answers(preview(name, content)) == [{"status": "safe"}, {"status": "unsafe"}]
    some = preview(name, content, "--when=status.unsafe")
    assert (answers(some), some.err) == ([{"status": "unsafe"}], "1 of 2 records would be sent.\n")
    assert preview(name, content, "--when=note").status == 1


@pytest.mark.parametrize(("source", "record"), [("kobo", {"_id": 7, "note": "Hi"}), ("surveyjs", {"note": "Hi"})])
def test_from_says_which_tool_wrote_a_record(preview, source, record):
    assert answers(preview("record.json", record, "--from", source)) == [{"note": "Hi"}]


@pytest.mark.parametrize(
    ("form", "submission"),
    [
        ("xform-pairs/water_points/Water_2011_03_17.xml", "Water_2011_03_17_2011-03-17_16-29-59.xml"),
        ("xlsform-pairs/nested_repeats/nested_repeats.xlsx", "nested_repeats_01.xml"),
        ("kobo-json/select_multiple_edited/asset.json", "data.json"),
        ("surveyjs/all_types/test_survey_schema.json", "test_survey_form.json"),
    ],
)
async def test_a_public_sample_gives_the_answers_that_a_server_would_send(cli, api, form, submission):
    form, submission = sample(form), sample(form).with_name(submission)
    published = await cli.json("form", "add", form)
    await cli.text("submit", published["id"], submission)
    stored = await api.items(f"/api/forms/{published['id']}/submissions")
    served = [await api.get(f"/api/submissions/{each['id']}/payload") for each in stored]
    previewed = [json.loads(line) for line in (await cli.text("preview", form, submission)).split("\n")[:-1]]
    for payload in served + previewed:
        for field in (field for question in payload["Response"] for field in question["Fields"]):
            field["Value"] = field["Value"].startswith("http") or field["Value"]
    assert served[0]["Response"]
    assert [each["Response"] for each in previewed] == [each["Response"] for each in served]


def test_bad_files_are_named_and_give_status_2(preview):
    good = {"answers": {"status": "safe"}}
    assert "form.json: This is not JSON" in failure(preview("a.json", good, form='{"key": '), 2)
    assert 'a.json: answers: there is no question "staus". Did you mean "status"?' in failure(
        preview("a.json", {"answers": {"staus": "safe"}}), 2
    )
    assert "a.jsonl, line 2: " in failure(preview("a.jsonl", '{"answers": {}}\n{"answers": \n'), 2)
    assert "a.json: It holds no records" in failure(preview("a.json", []), 2)
    assert "gone.json: No such file" in failure(run("preview", "gone.json", "a.json"), 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (EXAMPLE[:3], "Give it with --model sites=FILE"),
        ((*EXAMPLE, "--model=sites"), 'write "sites" as KEY=FILE'),
        ((*EXAMPLE, "--model-id=site=id"), 'Did you mean "sites"?'),
        ((*EXAMPLE, "--model-id=sites=number"), '--model-id: row 1 has no heading "number"'),
        ((*EXAMPLE, "--format=xlm"), 'Did you mean "xml"?'),
        ((*EXAMPLE, "--format=xml", "--data=simple"), "JSON only"),
        ((*EXAMPLE, "--only=stats"), 'Did you mean "status"?'),
    ],
)
def test_bad_flags_give_the_way_out_and_status_2(arguments, message):
    assert message in failure(run(*arguments), 2)
