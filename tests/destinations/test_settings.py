import pytest

from formrelay.base.errors import BadContent
from formrelay.destinations.documents import read_destination
from formrelay.destinations.registry import queue_url
from formrelay.destinations.settings import Secrets
from formrelay.destinations.urls import wire_url
from tests.support.example import decoded, example_revision

URL = "https://example.org/hook"


def read(settings=None, secrets=None, **fields):
    return read_destination(decoded(fields), settings, secrets or Secrets("whsec_"))


def queue_of(url):
    return queue_url(read(url=url)[0].url)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (URL, " HTTPS://Example.ORG:443/hook "),
        (URL, "https://user:pass@example.org/hook"),
        ("http://example.org", "http://example.org:80/"),
        ("ftp://example.org/in", "ftp://example.org:21/in"),
        ("https://bücher.example/", "https://xn--bcher-kva.example/"),
    ],
)
def test_spellings_of_one_url_share_a_queue(one, other):
    assert queue_of(one) == queue_of(other)


@pytest.mark.parametrize(
    "other",
    [URL + "/", URL + "?a", "https://example.org/Hook", "http://example.org/hook", "https://example.org:80/hook"],
)
def test_other_urls_do_not(other):
    assert queue_of(other) != queue_of(URL)


def test_on_the_wire_placeholders_are_filled_and_only_raw_text_is_encoded():
    url = queue_of("https://[2001:db8::1]:8443/é {SurveyID}/%2F/100%?id={RespondentID}&a=b+c")
    assert wire_url(url, example_revision()) == "https://[2001:db8::1]:8443/%C3%A9%201/%2F/100%25?id=1&a=b+c"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"url": None}, 'needs a "url"'),
        ({"url": "example.org/hook"}, "must start with https://"),
        ({"url": "https://u:hunter2@/hook"}, "host or port"),
        ({"url": "https://u:hunter2/x@example.org/"}, "%2F"),
        ({"url": "https://{SurveyID}.example.org/"}, "Only path and query"),
        ({"url": URL + "/{RespondentId}"}, 'Did you mean "RespondentID"'),
        ({"url": URL + "#part"}, "%23"),
        ({"url": URL + "\r\nHost: x"}, "line break"),
        ({"url": "ftp://example.org/", "kind": "trigger"}, "trigger"),
        ({"url": "ftp://example.org/", "auth": {"bearer": "hunter2"}}, "FTP has no"),
        ({"url": "https://u:hunter2@example.org/", "auth": {"bearer": "x"}}, "both"),
        ({"attach_files": True}, "for FTP"),
        ({"auth": {"username": "u"}}, "either"),
        ({"auth": {"bearer": "hunter2\nX: y"}}, "auth.bearer"),
        ({"auth": {"bearer": "x"}, "headers": {"authorization": "hunter2"}}, "both"),
        ({"headers": {"X-Key": "hunter2\r\nX: y"}}, "headers.X-Key"),
        ({"headers": {"X Key": "x"}}, "not a header name"),
        ({"headers": {"Webhook-Id": "x"}}, "sets"),
        ({"format": "xml", "data": "simple"}, "JSON only"),
        ({"version": 3}, "version"),
        ({"events": []}, "at least one"),
        ({"events": ["updated"]}, "events"),
        ({"only": []}, "at least one"),
        ({"timeout": 301}, "300"),
        ({"timeout": 0}, "timeout"),
        ({"retry": [1, -1]}, "retry"),
        ({"rate": "1e999"}, "rate"),
    ],
)
def test_a_bad_field_is_named_and_no_secret_is_repeated(fields, words):
    with pytest.raises(BadContent) as refusal:
        read(**{"url": URL} | fields)
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_change_keeps_what_it_does_not_name_and_null_gives_the_default_again():
    before = read(url=URL, timeout=5, rate=2, format="xml", auth={"bearer": "t"}, headers={"A": "1", "B": "2"})
    settings, secrets = read(*before, rate=None, auth=None, headers={"A": None, "C": "3"})
    assert (settings.timeout, settings.rate, settings.payload.format) == (5, None, "xml")
    assert (secrets.bearer, secrets.headers) == (None, {"A": "1", "C": "3"})
