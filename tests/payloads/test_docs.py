"""Runs what docs/payloads.md shows, as it is written there."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection

import pytest
from standardwebhooks import Webhook

from tests.support.payloads import body, example, payload
from tests.support.samples import ROOT

SECRET = "whsec_" + "a" * 32


def first_block(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/payloads.md").read_text("utf-8"), re.DOTALL)[1]


@pytest.fixture
def post(tmp_path):
    command = [sys.executable, "-c", first_block("python")]
    environment = os.environ | {"WEBHOOK_SECRET": SECRET, "PORT": "0"}

    def post(content, secret=SECRET, **headers):
        now = datetime.now(UTC)
        headers |= {
            "webhook-id": "msg_1",
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret).sign("msg_1", now, content.decode()),
        }
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/", content, headers)
            with connection.getresponse() as reply, closing(sqlite3.connect(tmp_path / "submissions.db")) as db:
                return reply.status, db.execute("SELECT revision, payload FROM submissions").fetchall()

    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as receiver:
        try:
            port = int(receiver.stdout.readline().split()[-1])
            yield post
        finally:
            receiver.terminate()


def test_the_receiver_ends_up_with_the_newest_revision_whatever_the_order(post):
    first, second = body(example()), body(example(number=2, answers={"status": "safe"}), "modified")
    assert post(first, secret="whsec_" + "b" * 32) == (401, [])
    assert post(first, **{"formrelay-test": "1"}) == (204, [])
    assert post(first) == post(first) == (204, [(1, first.decode())])
    assert post(second) == post(first) == (204, [(2, second.decode())])
    assert post(body(example(number=3), "deleted")) == post(second) == (204, [(3, None)])


def test_the_document_shown_is_a_real_one():
    real = payload(example())
    assert json.loads(first_block("json")) == real | {"Response": real["Response"][2:3]}
