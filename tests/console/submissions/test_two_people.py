"""Two people's edits of one submission, merged."""

from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.async_api import expect

from formrelay.forms.answers import Revision
from formrelay.forms.definition import read_form
from formrelay.reports.changes import changes
from formrelay.web.console.submissions.editor.drafts import Entry
from formrelay.web.console.submissions.editor.merging import merge
from tests.console.submissions.editor import control, field, open_editor, press, save, stored


def box(key, **more):
    return {"key": key, "type": "SINGLE_LINE", "text": key, **more}


def repeat(key, *questions):
    return {"key": key, "type": "REPEAT", "text": key, "questions": list(questions)}


AB = [{"key": "a"}, {"key": "b"}]
FORM = read_form(
    {
        "key": "f",
        "name": "F",
        "questions": [
            repeat(
                "rooms", box("cost", input="number"), box("room"), box("note"), repeat("items", box("item"), box("n"))
            ),
            {"key": "grid", "type": "MATRIX", "text": "grid", "options": AB, "columns": [{"key": "x"}, {"key": "y"}]},
            box("boxes", options=AB),
            {"key": "ticks", "type": "CHECKBOX", "text": "ticks", "options": AB},
        ],
    }
)
# The question that names an entry, the entry's other questions, and the repeat inside it.
LEVELS = {"rooms": ("room", ("cost", "note"), "items"), "items": ("item", ("n",), None)}
VALUES = st.sampled_from([None, "1", "2"])  # few, so that different entries often look alike


def revision(answers, number=1):
    return Revision(FORM, 1, 1, "id", None, 0, None, number, True, answers)


def fresh(draw, key, name):
    naming, others, inner = LEVELS[key]
    entry = {naming: name} | {each: draw(VALUES) for each in others}
    if inner:
        entry[inner] = [fresh(draw, inner, f"{name}/{n}") for n in range(draw(st.integers(0, 2)))]
    return {each: value for each, value in entry.items() if value}


def edited(draw, key, entries, person, parent=""):
    """The editor knows where each of my entries came from. Theirs arrive as plain answers, in any order."""
    _, others, inner = LEVELS[key]
    result = []
    for index, old in enumerate(entries):
        if draw(st.integers(0, 3)) == 3:
            continue
        entry = old | {each: draw(VALUES) for each in others if draw(st.booleans())}
        if inner:
            entry[inner] = edited(draw, inner, old.get(inner, []), person, old["room"])
        entry = {each: value for each, value in entry.items() if value}
        result.append(Entry(str(index + 1), entry, index) if person == "me" else entry)
    for number in range(draw(st.integers(0, 1))):
        entry = fresh(draw, key, f"{parent}+{person}{number}")
        result.append(Entry.new(entry) if person == "me" else entry)
    return result if person == "me" else list(draw(st.permutations(result)))


def check(key, base, mine, theirs, merged, conflict, at):
    naming, others, inner = LEVELS[key]
    was, own, other, now = ({each[naming]: each for each in side} for side in (base, mine, theirs, merged))
    assert len(now) == len(merged)
    assert now.keys() <= own.keys() | other.keys()
    for name in was | own | other:
        if name not in was:
            assert now[name] == (own | other)[name]
        elif name not in own or name not in other:  # removed: it stays, with a note, only if somebody changed it
            kept = (own | other).get(name, was[name])
            assert now.get(name) == (None if kept == was[name] else kept)
            assert name not in now or f"{at}.{now[name].id}" in conflict.entry_notes
        else:
            here = f"{at}.{Entry.at(merged.index(now[name]), now[name]).id}"
            for each in others:
                old, my, their = (side[name].get(each) for side in (was, own, other))
                assert now[name].get(each) == (their if my == old else my)
                assert (f"{here}.{each}" in conflict.clashes.values()) == (len({old, my, their}) == 3)
            if inner:
                check(
                    inner, *(side[name].get(inner, []) for side in (was, own, other, now)), conflict, f"{here}.{inner}"
                )


@settings(max_examples=300)
@given(st.data())
def test_merging_never_moves_a_value_to_another_entry_and_never_drops_a_change_unseen(data):
    base = [fresh(data.draw, "rooms", f"r{n}") for n in range(data.draw(st.integers(0, 4)))]
    mine, theirs = (edited(data.draw, "rooms", deepcopy(base), person) for person in ("me", "them"))
    sides = [{"rooms": each} if each else {} for each in (base, mine, theirs)]
    merged, conflict = merge(revision(sides[0]), sides[1], revision(sides[2], 2))
    check("rooms", base, mine, theirs, merged.get("rooms", []), conflict, "a.rooms")
    assert conflict.clashes.keys() <= {change.place for change in conflict.theirs}
    for index, entry in enumerate(merged.get("rooms", [])):  # so that a second merge is right too
        origin = Entry.at(index, entry).origin
        assert origin == next((at for at, each in enumerate(theirs) if each["room"] == entry["room"]), None)


def test_entries_with_the_same_name_are_not_mixed():
    base = [{"room": "Hall"}, {"room": "Hall", "note": "upstairs"}]
    mine = [Entry("1", {"room": "Hall", "cost": "5"}, 0), Entry("2", base[1], 1)]
    theirs = [{"room": "Hall", "note": "first floor"}]
    merged, _ = merge(revision({"rooms": base}), {"rooms": mine}, revision({"rooms": theirs}, 2))
    assert merged["rooms"] == [mine[0], theirs[0]]


def test_a_number_that_a_phone_gives_each_entry_does_not_name_it():
    base = [{"room": "1", "note": "Door"}, {"room": "2", "note": "Roof"}]
    mine = [Entry("1", base[0] | {"cost": "5"}, 0), Entry("2", base[1], 1)]
    theirs = [{"room": "1", "note": "Roof"}]
    merged, _ = merge(revision({"rooms": base}), {"rooms": mine}, revision({"rooms": theirs}, 2))
    assert merged["rooms"] == [mine[0], theirs[0]]


def test_a_clash_in_one_part_of_an_answer_keeps_their_other_parts():
    base = {"grid": {"a": {"x": "1"}}, "boxes": {"a": "1"}, "ticks": ["a"]}
    mine = {"grid": {"a": {"x": "2"}}, "boxes": {"a": "2"}}
    theirs = {"grid": {"a": {"x": "3", "y": "3"}}, "boxes": {"a": "3", "b": "3"}, "ticks": ["a", "b"]}
    merged, conflict = merge(revision(base), mine, revision(theirs, 2))
    assert merged == {"grid": {"a": {"x": "2", "y": "3"}}, "boxes": {"a": "2", "b": "3"}, "ticks": ["b"]}
    assert set(conflict.clashes.values()) == {"a.grid", "a.boxes"}


def test_the_history_has_only_the_cells_boxes_and_entries_that_changed():
    hall, attic, shed = ({"room": name, "cost": "1"} for name in ("Hall", "Attic", "Shed"))
    before = {"rooms": [hall, attic, shed], "grid": {"a": {"x": "1", "y": "1"}, "b": {"x": "1"}}, "boxes": {"a": "1"}}
    after = {"rooms": [shed, attic | {"cost": "2"}], "grid": before["grid"] | {"a": {"x": "1", "y": "2"}}}
    found = changes(revision(before), revision(after | {"boxes": {"a": "1", "b": "2"}}))
    titles = ["rooms 1 (removed)", "rooms 2 › cost", "rooms (order of entries)", "grid", "boxes"]
    assert [each.title for each in found] == titles
    pairs = [(pair.name, pair.value) for each in found[3:] for side in (each.before, each.after) for pair in side.pairs]
    assert pairs == [("a, y", "1"), ("a, y", "2"), ("b", "No answer"), ("b", "2")]


async def test_a_cost_stays_with_its_entry_through_two_clashes(page, api, server):
    await api.publish_example()
    submission = await api.submit_example()
    await open_editor(page, submission)
    await field(page, "defects.2.cost").fill("5")
    gutter, window = {"place": "North gutter", "cost": "99"}, {"place": "Window"}
    await api.edit(submission, defects=[gutter, window])
    await press(page, page.locator("#save"))
    await expect(control(page, "defects.2")).to_contain_text("They removed or replaced this entry")
    await expect(page.locator("#conflict .change > p")).to_contain_text(["Defects 2 (removed)", "Defects 2 (added)"])

    await page.get_by_role("group", name="Defects 3").get_by_label("Cost").fill("7")
    await api.edit(submission, defects=[window])
    assert "saved revision 3 while you were editing" in await save(page)
    assert await save(page) == "Saved as revision 4."
    assert (await stored(server, submission)).answers["defects"] == [
        window | {"cost": "7"},
        {"place": "Door", "cost": "5"},
    ]
