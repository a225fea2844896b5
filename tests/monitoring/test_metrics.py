import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from formrelay.base.clock import MINUTE
from tests.support.samples import ROOT
from tests.support.server import Server

TOKEN = "the-operators-token"


@pytest.fixture
async def server(storage):
    async with Server(storage, metrics_token=TOKEN) as running:
        yield running


async def scrape(server):
    await server.until_idle()
    reply = await server.api(TOKEN).send("GET", "/metrics")
    assert (reply.status, reply.headers["Content-Type"]) == (200, "text/plain; version=0.0.4; charset=utf-8")
    return list(text_string_to_metric_families(reply.body.decode()))


async def figures(server):
    return {
        " ".join([sample.name.removeprefix("formrelay_"), *sample.labels.values()]): sample.value
        for family in await scrape(server)
        for sample in family.samples
    }


async def test_metrics_are_for_the_operators_token_alone(server, api):
    for token in (None, api.token, TOKEN[:-1], TOKEN + "é"):
        assert (await server.api(token).send("GET", "/metrics")).status == 401
    assert (await server.api(TOKEN).send("GET", "/api/forms")).status == 401
    await server.restart(metrics_token=None)
    off = await server.api(TOKEN).send("GET", "/metrics")
    assert (off.status, "--metrics-token" in off.detail) == (404, True)


async def test_only_new_submissions_count_as_accepted(server, api):
    await api.edit(await api.submit("a"), note="edited")
    await api.submit("a")
    await api.submit("b")
    assert (await api.send("POST", "/api/forms/visits/submissions", {"answers": {"unknown": 1}})).status == 422
    assert (await figures(server))["submissions_accepted_total"] == 2


async def test_attempts_waits_and_holds_are_measured(server, api, receiver):
    await api.add_destination(f"{receiver.url}/late")
    await api.add_destination(f"{receiver.url}/gone")
    await api.add_destination(f"{receiver.url}/down", kind="trigger", retry=[30])
    statuses = {"/late": 503, "/gone": 404, "/down": 500}
    receiver.reply = lambda request: statuses[request.path]
    for key in "ab":
        await api.submit(key)
    assert (await figures(server))["deliveries_pending"] == 4
    statuses["/late"] = 200
    await server.advance(MINUTE)
    expected = {
        "attempts_total delivered": 2,
        "attempts_total retried": 2,
        "attempts_total failed": 2,
        "attempts_total held": 1,
        "attempt_duration_seconds_count": 7,
        "delivery_latency_seconds_count": 2,
        "delivery_latency_seconds_sum": 120,
        "deliveries_pending": 2,
        "deliveries_failed": 2,
        "oldest_pending_age_seconds": 60,
        "queues_held": 1,
        "queues_paused": 0,
        "alerts_unsent": 2,
        "nodes": 1,
        "store_up": 1,
    }
    found = await figures(server)
    assert {name: found[name] for name in expected} == expected


async def test_a_paused_queue_is_pending_but_not_late(server, api, receiver):
    await api.post(f"/api/queues/{(await api.add_destination(receiver.url))['queue']}/pause")
    await api.submit()
    await server.advance(MINUTE)
    found = await figures(server)
    assert [found[name] for name in ("deliveries_pending", "queues_paused", "oldest_pending_age_seconds")] == [1, 1, 0]


async def test_no_label_names_an_owner_or_a_url(server, api, receiver):
    await api.add_destination(receiver.url)
    await api.submit()
    labels = {name for family in await scrape(server) for sample in family.samples for name in sample.labels}
    assert labels == {"outcome", "le"}


@pytest.mark.only_on("postgres")
async def test_counters_are_given_while_the_database_is_away(server, api, storage, postgres):
    await api.submit()
    name = storage.database.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    found = await figures(server)
    assert (found["store_up"], found["submissions_accepted_total"], "deliveries_pending" in found) == (0, 1, False)


@pytest.mark.only_on("sqlite")
async def test_the_docs_name_every_metric_and_no_other(server):
    def stems(names):
        return {re.sub(r"_(total|bucket|count|sum|created)$", "", name) for name in names}

    documented = re.findall(r"formrelay_\w+", (ROOT / "docs" / "monitoring.md").read_text())
    served = [family.name for family in await scrape(server) if family.name.startswith("formrelay_")]
    assert stems(documented) == stems(served)
