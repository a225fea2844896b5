"""Whatever happens in between, the tables end equal to the matching submissions. The processes and kills are real."""

import asyncio
import json
import random
from decimal import Decimal

import aiohttp

from tests.support.api import Api, multipart
from tests.support.process import ServerProcess, new_owner_token

TOO_BIG = "1e999999"  # a number, but not one that PostgreSQL can hold
STEPS = ["submit"] * 50 + ["edit"] * 50 + ["delete"] * 12 + ["rename", "retype", "add", "kill", "restart"] * 2


class Model:
    """The form, and the rows that its submissions should have."""

    def __init__(self, api, pick):
        self.api, self.pick = api, pick
        self.version, self.depth_key, self.age_input, self.added = 0, "depth", "text", []
        self.age_columns = {"text": "age"}
        self.versions, self.submissions = {}, {}

    async def publish(self, **fields):
        def box(key, box_input="text"):
            return {"key": key, "type": "SINGLE_LINE", "text": key, "input": box_input}

        shots = {"key": "shots", "type": "REPEAT", "text": "Shots", "questions": [box("dose", "number")]}
        members = {"key": "members", "type": "REPEAT", "text": "Members", "questions": [box("name"), shots]}
        questions = [box("keep"), box(self.depth_key, "number"), box("age", self.age_input), members]
        form = {"key": "wells", "name": "Wells", "questions": questions + [box(key) for key in self.added]}
        await self.api.post("/api/forms", data=multipart(("file", "wells.json", json.dumps(form).encode()), **fields))
        self.version += 1
        age_column = self.age_columns.setdefault(self.age_input, f"age_v{self.version}")
        self.versions[self.version] = self.depth_key, age_column, [*self.added]

    async def rename(self):
        old, self.depth_key = self.depth_key, f"depth{self.version}"
        await self.publish(renamed=f"{old}={self.depth_key}")

    async def retype(self):
        self.age_input = "number" if self.age_input == "text" else "text"
        await self.publish()

    async def add(self):
        self.added.append(f"added{self.version}")
        await self.publish()

    def _answers(self, version):
        pick, (depth_key, _, added) = self.pick, self.versions[version]
        members = [
            {"name": pick.choice(["Ann", "B\0"]), "shots": [{"dose": pick.choice(["1.50", TOO_BIG])}] * shots}
            for shots in pick.choices(range(3), k=pick.randrange(4))
        ]
        fixed = {"keep": pick.choice(["yes"] * 3 + ["no"]), "age": str(pick.randrange(99)), "members": members}
        return fixed | {depth_key: pick.choice(["3", "-0.5", TOO_BIG])} | dict.fromkeys(added, "x")

    async def submit(self):
        answers = self._answers(self.version)
        made = await self.api.submit(form="wells", **answers)
        self.submissions[made["id"]] = self.version, answers

    async def edit(self):
        if self.submissions:
            chosen = self.pick.choice(list(self.submissions))
            version = self.submissions[chosen][0]
            self.submissions[chosen] = version, self._answers(version)
            await self.api.edit({"id": chosen}, **self.submissions[chosen][1])

    async def delete(self):
        if self.submissions:
            del self.submissions[chosen := self.pick.choice(list(self.submissions))]
            await self.api.delete(f"/api/submissions/{chosen}")

    def rows(self):
        def number(column, key, text):
            return {"_extra": {key: text}} if text == TOO_BIG else {column: Decimal(text)}

        rows = {}
        for submission_id, (version, answers) in self.submissions.items():
            if answers["keep"] == "no":
                continue
            depth_key, age_column, added = self.versions[version]
            age = answers["age"] if age_column == "age" else Decimal(answers["age"])
            own = {"_form_version": version, "keep": "yes", age_column: age} | dict.fromkeys(added, "x")
            rows[submission_id, None] = own | number("depth", depth_key, answers[depth_key])
            for index, member in enumerate(answers["members"], 1):
                path = f"members[{index}]"
                rows[submission_id, path] = {"_index": index, "name": member["name"].replace("\0", "\ufffd")}
                for inner, shot in enumerate(member["shots"], 1):
                    place = {"_index": inner, "_parent": path}
                    rows[submission_id, f"{path}/shots[{inner}]"] = place | number("dose", "dose", shot["dose"])
        return rows


def rows_in(warehouse):
    unmodelled = ("_respondent_id", "_revision", "_submitted_at", "_modified_at", "_completed", "_id", "_path", "mine")
    return {
        (row["_id"], row.get("_path")): {k: v for k, v in row.items() if v is not None and k not in unmodelled}
        for table in ("wells", "wells__members", "wells__shots")
        for row in warehouse.dicts(f"SELECT * FROM {table}")
    }


async def until_delivered(api):
    while await api.items("/api/deliveries", state="pending"):
        await api.post("/api/queues/1/retry")  # rather than wait a minute after the database's restart
        await asyncio.sleep(0.05)  # another process gives no signal


async def test_the_tables_end_equal_to_the_matching_submissions(storage, postgres, warehouse):
    token, pick = await new_owner_token(storage), random.Random(2)
    connector = aiohttp.TCPConnector(force_close=True)
    async with ServerProcess(storage) as process, aiohttp.ClientSession(connector=connector) as session:
        model = Model(api := Api(session, process, token), pick)
        await model.publish()
        await api.add_destination(warehouse.url, "wells", when="keep = 'yes'")
        marked = await api.submit(form="wells", keep="yes")
        await until_delivered(api)
        warehouse("ALTER TABLE wells ADD mine text; UPDATE wells SET mine = 'kept'")
        warehouse("CREATE VIEW my_view AS SELECT _id::text, depth, age, mine FROM wells WHERE mine IS NOT NULL")

        for number, step in enumerate(pick.sample(STEPS, len(STEPS)), 1):
            if step in ("kill", "restart"):
                await api.post("/api/queues/1/pause")
                for _ in range(10):
                    await model.edit()
                await api.post("/api/queues/1/resume")  # so that the blow falls on a batch that is under way
            if step == "kill":
                await process.kill()
                await process.start()
            elif step == "restart":
                postgres.crash()
                try:
                    await model.edit()
                finally:
                    postgres.start()
            else:
                await getattr(model, step)()
            if number % 61 == 0:
                await api.edit(marked, age=str(number))
                await until_delivered(api)
                found = rows_in(warehouse)
                assert found.pop((marked["id"], None))["age"] == str(number)
                assert found == model.rows()

        assert warehouse("SELECT * FROM my_view") == [(marked["id"], None, str(len(STEPS)), "kept")]
        assert await api.items("/api/deliveries", state="failed") == []
        assert (await api.post("/api/destinations/1/backfill"))["queued"] == 0
