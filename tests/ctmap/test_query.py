import pytest

from common.errors import Refused
from ctmap.query import chain_of


@pytest.mark.parametrize(
    ("query", "chain"),
    [
        ("a.b.example.com", "example.com b.example.com a.b.example.com"),
        ("*.www.example.co.uk", "example.co.uk"),
        ("www.www.example.com", "example.com www.example.com"),
        ("a.www.example.com", "example.com www.example.com a.www.example.com"),
        ("a.b.xn--p1ai", "b.xn--p1ai a.b.xn--p1ai"),
        ("a.city.kobe.jp", "city.kobe.jp a.city.kobe.jp"),
        ("A.Example.com", "Example.com A.Example.com"),
        ("a.example.COM", "a.example.COM"),
        ("www.a.b.github.io", "a.b.github.io"),
        ("a.b.example", "a.b.example"),
        ("10.0.0.1", "10.0.0.1"),
    ],
)
def test_chain_is_the_map_servers(query, chain):
    assert chain_of(query.encode()) == chain.encode().split()


@pytest.mark.parametrize(
    "query", ["", "com", "*.com", "www.gov.uk", "a.com.", "a_b.com", "a.*.com", "ü.de", "a.com\n"]
)
def test_what_the_map_server_refuses_is_refused(query):
    with pytest.raises(Refused, match="refuses a query"):
        chain_of(query.encode())


@pytest.mark.parametrize(
    ("query", "chain"),
    [
        ("a.me.github.io", "me.github.io a.me.github.io"),
        ("www.me.github.io", "github.io me.github.io"),
        ("github.io", "github.io"),
        ("a.b.example", "b.example a.b.example"),
        ("localhost", "localhost"),
        ("10.0.0.1", "10.0.0.1"),
        ("a.b.example.com", "example.com b.example.com a.b.example.com"),
    ],
)
def test_responder_puts_the_parent_first_below_other_suffixes(query, chain):
    assert chain_of(query.encode(), with_parent=True) == chain.encode().split()
