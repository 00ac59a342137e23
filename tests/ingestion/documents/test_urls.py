"""URL and IP address validation. No test here opens a connection."""

from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from backscroll.ingestion.documents.crawler import is_under_root
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from backscroll.ingestion.documents.urls import extract_links, is_address_allowed, parse_web_url

NON_PUBLIC_ADDRESSES = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.9.9.9 169.254.169.254 168.63.129.16 172.16.0.1 192.0.0.192
    192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::ffff:127.0.0.1 ::ffff:8.8.8.8 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1::
    3fff::1 fc00::1 fd00:ec2::254 fe80::1%eth0 fec0::1 ff0e::1
    localhost 2130706433 0x7f.1 127.1
"""


@pytest.mark.parametrize("address", NON_PUBLIC_ADDRESSES.split())
def test_non_public_address_is_rejected(address):
    assert not is_address_allowed(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1111", "64:ff9b::8.8.8.8"])
def test_a_public_address_is_allowed(address):
    assert is_address_allowed(address)


def test_only_configured_private_networks_are_allowed():
    allowed = [ip_network("10.1.0.0/16")]
    assert [is_address_allowed(address, allowed) for address in ("10.1.2.3", "10.2.0.1", "::1")] == [True, False, False]


@pytest.mark.parametrize(
    "text",
    ["file:///etc/hosts", "ftp://a.org", "http://", "http://a.org:99999", "http://[x", "https://me:pw@a.org", "a.org"],
)
def test_only_http_urls_without_credentials_are_accepted(text):
    with pytest.raises(UnreadableDocumentError):
        parse_web_url(text)


def test_links_are_extracted_without_surrounding_punctuation():
    text = "See (https://a.org/x_(y)), www.b.org/z. 见https://c.org/页面，好 https://t.me/+secret https://a.org/x_(y)"
    assert extract_links(text) == ["https://a.org/x_(y)", "www.b.org/z", "https://c.org/页面"]


@given(st.lists(st.sampled_from(["http://", "www.", "a.org", *"[]()@:/.%#\xa0"]) | st.text(max_size=2)).map("".join))
def test_every_extracted_link_is_a_valid_url_in_the_text(text):
    assert all(link in text and parse_web_url(link).host for link in extract_links(text))


@pytest.mark.parametrize("root", ["https://a.org/manual", "https://a.org/manual/", "https://a.org/manual/index.html"])
def test_url_is_under_a_root_by_origin_and_path(root):
    outside = "/manual2/a /blog/a /manual/../a /manual/a?action=edit /manual/a.png //b.org/manual/a //a.org:8/manual/a"
    assert is_under_root(URL("https://a.org/manual/a/b.html"), URL(root))
    assert [link for link in outside.split() if is_under_root(parse_web_url(link, URL(root)), URL(root))] == []
