"""The address rule as a pure function. Nothing here opens a connection."""

from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from formrelay.base.errors import BadContent, SetupError
from formrelay.destinations.registry import PORTS
from formrelay.net.address_rule import AddressRule
from formrelay.net.addresses import is_public
from formrelay.net.outcomes import AddressForbidden

PUBLIC = """1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
    172.15.255.255 172.32.0.0 192.0.1.0 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255"""
NOT_PUBLIC = """0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255
    169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.9 192.0.2.1 192.88.99.1 192.168.255.255 198.18.0.0
    198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 239.255.255.255 240.0.0.0 255.255.255.255"""
NOT_PUBLIC_V6 = """:: ::1 100::1 64:ff9b:1::1 2001:2::1 2001:10::1 2001:db8::1 3fff::1 5f00::1 fc00::1 fdff::1 fe80::1
    fe80::1%eth0 fec0::1 ff02::1 ff0e::1"""


def embedding(text):
    number, other = int(IPv4Address(text)), int(IPv4Address("11.0.0.0"))
    return [
        IPv6Address(f"::ffff:{text}"),  # mapped
        IPv6Address(f"64:ff9b::{text}"),  # NAT64
        IPv6Address(0x2002 << 112 | number << 80 | 1),  # 6to4
        IPv6Address(0x2001 << 112 | other << 64 | number ^ 0xFFFFFFFF),  # a Teredo client
        IPv6Address(0x2001 << 112 | number << 64 | other ^ 0xFFFFFFFF),  # a Teredo server
        IPv6Address(f"2a00::5efe:{text}"),  # ISATAP
        IPv6Address(f"2a00::200:5efe:{text}"),
        IPv6Address(f"2002:b00::5efe:{text}"),  # ISATAP inside a public 6to4 network
    ]


def refusal(url, *allow):
    try:
        AddressRule(allow, PORTS).check_url(url)
    except BadContent as error:
        return str(error)
    return None


@pytest.mark.parametrize("text", PUBLIC.split())
def test_an_address_just_outside_a_special_range_is_public_in_every_form(text):
    assert all(is_public(address) for address in [IPv4Address(text), *embedding(text)])


@pytest.mark.parametrize("text", NOT_PUBLIC.split())
def test_a_special_address_is_public_in_no_form(text):
    obsolete = [IPv6Address(f"::{text}"), IPv6Address(f"::ffff:0:{text}")]
    assert not any(is_public(address) for address in [IPv4Address(text), *embedding(text), *obsolete])


def test_of_ipv6_only_global_unicast_is_public():
    assert [text for text in NOT_PUBLIC_V6.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in ("2001:200::1", "2001:db9::1", "2a00::1"))


@given(st.ip_addresses(v=4))
def test_nothing_is_public_that_the_standard_library_knows_to_be_special(address):
    assert not is_public(address) or (address.is_global and not address.is_multicast)


@pytest.mark.parametrize(
    ("url", "rule"),
    [
        *[
            (f"http://{host}/", "127.0.0.1:80")
            for host in "127.0.0.1 127.0.0.1. 2130706433 0x7f.1 0X7F000001 0177.0.0.01 127.1 %31%32%37.1".split()  # noqa: SIM905
        ],
        ("http://１２７。０。０。１/", "127.0.0.1:80"),
        ("https://[::ffff:127.0.0.1]/", "127.0.0.1:443"),
        ("http://example.org@10.0.0.1/", "10.0.0.1:80"),
        ("http://0/", "0.0.0.0:80"),
        ("http://[0:0::1]:8080/", "[::1]:8080"),
        ("http://[64:ff9b::10.0.0.1]/", "[64:ff9b::a00:1]:80"),
        ("http://[fe80::1%25eth0]/", "[fe80::1%eth0]:80"),
        ("HTTP://LocalHost./{SurveyID}", "localhost:80"),
        ("ftps://app.localhost/", "app.localhost:21"),
        ("https://example.org:8443/", "example.org:8443"),
        ("https://bücher.example:8443/", "xn--bcher-kva.example:8443"),
        ("http://example.org:21/", "example.org:21"),
        ("ftp://11.0.0.1:80/", "11.0.0.1:80"),
    ],
)
def test_a_refusal_ends_in_the_rule_that_permits_the_url(url, rule):
    assert refusal(url).endswith(f"--allow {rule}")
    assert refusal(url, rule) is None


@pytest.mark.parametrize(
    "url", ["http://example.org", "http://example.org:443", "ftps://example.org/in", "https://11.0.0.1", "http://1.de"]
)
def test_public_hosts_on_standard_ports_need_no_rule(url):
    assert refusal(url) is None


@pytest.mark.parametrize(
    ("rule", "permitted", "refused"),
    [
        ("localhost", "http://127.0.0.1:9", "http://127.0.0.2:9"),
        ("localhost:9", "http://[::1]:9", "http://[::1]:10"),
        ("127.0.0.1", "http://localhost:9", "http://[::1]:9"),
        ("10.0.0.0/8:8080", "http://10.9.9.9:8080", "http://10.9.9.9"),
        ("10.0.0.0/8:8080", "http://may-be-inside.example:8080", "http://may-be-inside.example:8081"),
        (" 10.1.2.3/16 ", "ftp://10.1.0.1:2121", "ftp://10.2.0.1"),
        ("CRM.example.org.", "http://crm.example.org:9", "http://a.crm.example.org:9"),
        ("fd00::1", "http://[fd00::1]:9", "http://[fd00::2]"),
        ("fd00::/8", "http://[fd00::2]:9", "http://[fc00::2]"),
        ("fd00::/8:9", "http://[fd00::2]:9", "http://[fd00::2]"),
        ("[fd00::/8]:9", "http://[fd00::2]:9", "http://[fd00::2]"),
        ("[fd00::]/8:9", "http://[fd00::2]:9", "http://[fd00::2]"),
        ("[::ffff:10.0.0.1]", "http://10.0.0.1", "http://10.0.0.2"),
    ],
)
def test_a_rule_permits_what_it_names_and_no_more(rule, permitted, refused):
    assert refusal(permitted, rule) is None
    assert "--allow" in refusal(refused, rule)


@pytest.mark.parametrize(
    "rule",
    ["", "*", "*.a.org", "http://a", "a:", "a:0", "a:65536", "a:b", "a,b", "10.0.0", "0x7f", "10.0.0.0/33", "[::1"],
)
def test_a_bad_rule_stops_the_start(rule):
    with pytest.raises(SetupError, match=r"HOST\[:PORT\]"):
        AddressRule([rule], PORTS)


@pytest.mark.parametrize("url", ["", "file:///etc", "http://", "http://a:0", "http://a:99999", "http://[a]/"])
def test_a_url_with_nowhere_to_go_is_refused(url):
    assert "needs a known scheme" in refusal(url)


def test_only_the_permitted_addresses_of_a_name_are_dialled():
    addresses = [ip_address("10.0.0.1"), ip_address("11.0.0.1")]
    assert AddressRule([], PORTS).permitted("https", "example.org", 443, addresses) == addresses[1:]


def test_an_ftp_server_cannot_send_data_to_a_system_port():
    rule, address = AddressRule([], PORTS), ip_address("11.0.0.1")
    rule.check_data_port("example.org", address, 1024)
    with pytest.raises(AddressForbidden, match=r"--allow example\.org:25$"):
        rule.check_data_port("example.org", address, 25)
