"""Lists of values and domains, against sets of strings and urllib."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from puffer_core.errors import DamageError, InputError
from puffer_core.exclusions.lists import HashedList


def listed(kind, *entries):
    return HashedList(HashedList.read("\n".join(entries).encode(), kind, "list.txt").to_bytes())


def caught(hashed, *rows):
    return (hashed.find(pa.array(rows, pa.string())) >= 0).tolist()


def host_of(url):
    host = urlsplit(url if "//" in url.partition("?")[0] else f"//{url}").hostname
    return host.removesuffix(".").encode("idna").decode()


LABELS = st.sampled_from(
    ["a", "A", "ba", "www", "example", "a-1", "x_y", "bücher", "BÜCHER", "xn--bcher-kva"]
)
URLS = st.tuples(
    st.sampled_from(["", "//", "http://", "HTTPS://", "git+ssh://"]),
    st.sampled_from(["", "", "me@", "a.a:p@ss@"]),
    st.lists(LABELS, min_size=1, max_size=4).map(".".join),
    st.sampled_from(["", "."]),
    st.sampled_from(["", ":8080"]),
    st.sampled_from(["", "/", "/x.a/@ba:1", "?u=http://a/", "#a.a", "/é"]),
).map("".join)
VALUES = st.text("ab.Aé\t ", max_size=20)


@given(st.lists(URLS, min_size=1, max_size=8), st.lists(URLS, max_size=20))
def test_domains_catch_what_urllib_finds_under_them(entries, rows):
    hashed = listed("domains", *entries)
    numbers = dict(zip(map(host_of, entries), hashed.find(pa.array(entries)).tolist(), strict=True))
    assert sorted(numbers.values()) == list(range(len(hashed)))
    above = [[host for host in numbers if f".{host_of(row)}".endswith(f".{host}")] for row in rows]
    found = hashed.find(pa.array(rows, pa.string()))
    assert found.tolist() == [numbers[max(hosts, key=len)] if hosts else -1 for hosts in above]
    assert set(np.flatnonzero(hashed.matched(found))) == {numbers[host] for hosts in above for host in hosts}


@given(st.lists(VALUES.filter(str.strip), min_size=1), st.lists(VALUES))
def test_values_catch_what_a_set_holds(entries, others):
    hashed, wanted, rows = listed("values", *entries), {entry.strip() for entry in entries}, entries + others
    assert len(hashed) == len(wanted)
    assert caught(hashed, *rows) == [row.strip() in wanted for row in rows]
    assert hashed.matched(hashed.find(pa.array(rows))).all()


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        ("example.com", "www.example.com", "notexample.com"),
        ("example.com", " http://EXAMPLE.com\\@a.org ", "http://example.com.a.org/example.com"),
        ("example.com", "a" * 5000 + ".example.com", "http://example.com@a.org"),
        ("example.com", "http://ex%61mple.com:/", "example.com%2F.a.org"),
        ("www.example.com", "a.www.example.com", "example.com"),
        ("*.example.com", "example.com", "com"),
        (".example.com", "a.example.com", "example.co"),
        ("10.0.0.1", "http://10.0.0.1:80/", "110.0.0.1"),
        ("10.0.0.1", "http://[::ffff:10.0.0.1]/", "9.10.0.0.1"),
        ("2001:db8::1", "http://[2001:DB8:0::1]:80/", "http://[2001:db8::1:80]/"),
        ("http://[::1]:80", "::1", "::2"),
        ("例え。テスト。", "http://www.xn--r8jz45g.xn--zckzah/", "え.テスト"),
        ("xn--bcher-kva.de", "http://b%C3%BCcher.de", "bucher.de"),
        ("bu\u0308cher.de", "ｗｗｗ．ＢÜＣＨＥＲ．ｄｅ", "bücher.dé"),
        ("straße.de", "xn--strae-oqa.de", "strasse.de"),
    ],
    ids=lambda text: text[:24],
)
def test_the_spellings_of_a_host(entry, inside, outside):
    assert caught(listed("domains", entry), inside, outside, "", None) == [True, False, False, False]


@pytest.mark.parametrize("kind", ["values", "domains"])
@pytest.mark.parametrize(
    "saved",
    [
        "a.org\r\nb.org\r\n",
        "a.org\rb.org",
        "\ufeffa.org\n\ufeffb.org",
        "\n\n  b.org\t\n \n\u00a0a.org\u200b\u3000\n\n",
        "b.org\na.org\nb.org",
    ],
)
def test_a_list_as_people_save_it_is_the_same_list(kind, saved):
    assert listed(kind, saved).to_bytes() == listed(kind, "a.org", "b.org").to_bytes()


@pytest.mark.parametrize(
    "entry",
    [
        *("a.org, b.org", "a.org/x b.org", "a.org;b.org", '"a.org"', "# a note", "http://", "http:/a.org"),
        *("a.org:x", "a..org", "*", "a.*.org", "/path", "10.0.1", "10.0.0.256", "1:2:3", "[a]", "é é.org"),
        *("é,a.org", "é\u00a0a.org", "%ff.org", "a" * 64 + ".org", "é" * 2000),
    ],
    ids=lambda text: text[:24],
)
def test_an_entry_that_cannot_be_a_host_is_refused_by_its_line(entry):
    with pytest.raises(InputError, match=r"list\.txt, line 3: .* cannot be a host"):
        listed("domains", "a.org\r", "\r", entry, "b.org")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "has no entries"),
        (b"\xef\xbb\xbf \r\n\n", "has no entries"),
        ("a\né".encode("latin-1"), "line 2: this is not UTF-8"),
        ("a\nb".encode("utf-16"), "line 1: this is not UTF-8"),
        ("a\nb".encode("utf-16-le"), "line 1: this is not UTF-8"),
    ],
)
def test_a_file_that_is_no_list_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        HashedList.read(data, "values", "list.txt")


def test_every_kind_of_column():
    hashed, numbers = listed("values", "7", "-12"), pa.array([0, 7, None, 70, -12])
    strings = numbers.cast(pa.string())
    kinds = [strings.cast(pa.large_string()), strings.cast(pa.string_view()), numbers.dictionary_encode()]
    for column in (numbers, strings, *kinds, pa.chunked_array([strings[:2], strings[2:]])):
        assert (hashed.find(column[1:]) >= 0).tolist() == [True, False, False, True]
    assert hashed.find(pa.nulls(2)).tolist() == [-1, -1]
    assert hashed.find(pa.chunked_array([], pa.string())).tolist() == []


def test_a_row_that_is_not_utf8_is_not_caught():
    rows = pa.array([b"http://\xff.org", b"a.org/\xff"]).view(pa.string())
    assert listed("domains", "a.org").find(rows).tolist() == [-1, 0]


def test_a_long_list_from_several_threads():
    urls = [f"https://example.com/page/{number}" for number in range(60_000)]
    hashed = listed("values", *urls[::3])
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(hashed.find, [pa.array(urls[first::3]) for first in range(3)]))
    assert sorted(results[0]) == list(range(20_000))
    assert results[1].max() == results[2].max() == -1
    assert b"example" not in hashed.to_bytes()


def test_damage_is_an_error():
    stored = listed("values", "a").to_bytes()
    for damaged in (b"", stored[:-8], stored[:-1] + b"\1", stored[:9] + b"\1" + stored[10:]):
        with pytest.raises(DamageError):
            HashedList(damaged)


@pytest.mark.parametrize(
    ("kind", "digest"), [("values", "a40e52cc0e26a178"), ("domains", "038e52136d6c4358")]
)
def test_the_stored_bytes_never_change(kind, digest):
    stored = listed(kind, "a.org", "https://www.A.org/a/long/path", "Bücher.de", "::1").to_bytes()
    assert xxhash.xxh64_hexdigest(stored) == digest
