"""The passage scan, against the oracle and on the cases that it exists for."""

import itertools
import random
import re
import textwrap
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import xxhash

from puffer_core.errors import DamageError, UsageError
from puffer_core.exclusions.lists import HashedList
from puffer_core.exclusions.passages.index import PassageIndex, PassageIndexBuilder
from puffer_core.exclusions.passages.places import word_bytes
from puffer_core.exclusions.passages.scan import PassageScanner
from puffer_core.exclusions.passages.words import words_in_parts
from puffer_core.signatures.buffers import utf8_buffers
from tests.exclusions import oracle

QUESTION = (
    'Zoë\'s bakery sells 48 rolls on Monday and "half as many" on Tuesday. How many are left in the café?'
)
ANSWER = "She sold twenty-four on the second day, which makes 72 in all, and so not a single one remains."
CHINESE = "小明每天早上六点起床，先跑步三公里，再坐地铁去学校，请问他一周一共跑了多少公里？"
JAPANESE = "太郎は毎朝りんごを三つ買って、そのうち一つを妹にあげます。一週間でいくつ残りますか。"
THAI = "สมชายซื้อมะม่วงวันละสามลูกและแบ่งให้น้องสาวหนึ่งลูกทุกวัน เมื่อครบหนึ่งสัปดาห์เขาจะเหลือมะม่วงกี่ลูก"
KOREAN = "철수는 매일 아침 사과를 세 개 사고 그 중 하나를 동생에게 줍니다 일주일 뒤에는 몇 개가 남을까요"
RUSSIAN = (
    "Каждое утро Пётр покупает три яблока и одно отдаёт сестре. Сколько яблок останется у него за неделю?"
)
CODE = "def top_k(xs, k): # Don't re-sort 1,000 items: it's O(n·log(n)), so use a min-heap of k in-place."
ITEMS = [CODE, QUESTION, CHINESE, JAPANESE, THAI, KOREAN, RUSSIAN]
PIECES = [
    *"aBz09 \n.'_-éÉßẞİıσςя中文한あガｶﾞกำ²½ﬁＡ⼀’—。😀𠀀ʼ\u0301\u0e48\u00ad\u200b\ufe0f\u00a0\u1161\0\x7f",
    "word",
]
VOCABULARIES = [
    [f"w{letter} " for letter in "abc"],
    [f"w{number}, " for number in range(40)],
    [letter + after for letter in "abcdefg" for after in ("", " ", " ", ". ", "'", "—")],
    [*"あいう中文กข", "ab ", "É-", "\u0301"],
]


def indexed(texts, threshold=0.8, columns=1):
    builder = PassageIndexBuilder(threshold, columns)
    builder.add(*(pa.array(texts[column::columns], pa.string()) for column in range(columns)))
    return PassageIndex(builder.finish().to_bytes())


def rows_of(found):
    return list(zip(*(column.tolist() for column in found), strict=True))


def scan(index, *documents):
    return PassageScanner([index]).scan(pa.array(documents, pa.string()))


def items_in(index, document):
    return scan(index, document).items.tolist()


def prose(seed, count):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(count))


def split(texts):
    return [
        hashes[start:stop].tolist()
        for _, (hashes, offsets) in words_in_parts(utf8_buffers(texts))
        for start, stop in itertools.pairwise(offsets)
    ]


def assert_words_are_the_oracles(texts):
    array, expected = pa.array(texts), [oracle.words(text) for text in texts]
    pairs = {
        (word.letters, hashed)
        for some, hashes in zip(expected, split(array), strict=True)
        for word, hashed in zip(some, hashes, strict=True)
    }
    assert len(pairs) == len(dict(pairs))
    assert len({hashed for _, hashed in pairs}) >= 0.999 * len(pairs)
    rows, numbers = np.array([(row, at) for row, some in enumerate(expected) for at in range(len(some))]).T
    edges = word_bytes(utf8_buffers(array), rows.copy(), numbers.copy())
    assert rows_of(edges) == [word[2:4] for some in expected for word in some]


def test_words_across_the_edges_of_chunks():
    chance = random.Random(0)
    texts = ["".join(chance.choices(PIECES, k=chance.choice([0, 1, 7, 30, 2500]))) for _ in range(100)]
    long_runs = ["a" + "\u0301" * 3000 + "b c", "a" * 5000 + " b", "a" + " " * 5000 + "b"]
    assert_words_are_the_oracles(texts + long_runs + [" " * at + "ab中é c" for at in range(2036, 2050)])


@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="the table is pinned to Unicode 14.0")
def test_every_character():
    points = [*range(0xD800), *range(0xF900, 0x20100), *range(0x2F800, 0x2FA20), 0x3FFFF, 0xE0001, 0x10FFFF]
    assert_words_are_the_oracles([" ".join(f"a{chr(point)}" for point in points)])


def test_bytes_that_are_not_utf8_leave_passages_in_their_place():
    chance, item = random.Random(0), prose(0, 15).encode()
    junk = [bytes(chance.choices(b"a \x80\xb8\xc1\xc3\xe4\xf0\xf4\xff", k=size)) for size in range(300)]
    texts = pa.array([noise + b" " + item + b" " + noise for noise in junk]).view(pa.string())
    found = PassageScanner([indexed([item.decode()])]).scan(texts)
    assert rows_of(found) == [(row, 0, 0, 1.0, row + 1, row + 1 + len(item)) for row in range(300)]


def random_scene(chance):
    """Items with templates, twins and repeats, and documents made of their damaged pieces."""
    vocabulary = chance.choice(VOCABULARIES)

    def some(*sizes):
        return chance.choices(vocabulary, k=chance.choice(sizes))

    def damaged(item):
        rate = chance.choice([0, 0, 0.03, 0.1])
        return [new for word in item for new in (some(0, 1, 1, 12) if chance.random() < rate else [word])]

    items, template = [], some(0, 0, 8, 40)
    for _ in range(chance.choice([2, 6, 12])):
        fresh = template + some(0, 3, 9, 10, 12, 13, 20, 45)
        items.append(
            chance.choice([fresh, fresh, fresh, fresh * 2, damaged(chance.choice(items or [fresh]))])
        )
    documents = []
    for _ in range(8):
        parts = [damaged(chance.choice(items)) for _ in range(chance.randrange(5))]
        cuts = [part[chance.choice([0, 0, 3, len(template)]) :] + some(0, 2, 30, 90) for part in parts]
        documents.append("".join(word for cut in cuts for word in cut))
        documents[-1] = re.sub("['—-]", "", documents[-1], count=chance.choice([0, 1, 1]))
    return ["".join(item) for item in items], documents


@pytest.mark.parametrize("seed", range(8))
def test_the_scan_finds_what_the_oracle_finds(seed):
    chance, total = random.Random(seed), 0
    for _ in range(8):
        scenes = [random_scene(chance) for _ in range(2)]
        settings = [(items, chance.choice([0.3, 0.8, 0.8, 1]), chance.choice([1, 2])) for items, _ in scenes]
        indexes = [indexed(*setting) for setting in settings]
        benchmarks = [oracle.Benchmark(*setting) for setting in settings]
        for index, benchmark in zip(indexes, benchmarks, strict=True):
            assert index.too_short.tolist() == benchmark.too_short
            assert index.too_common.tolist() == benchmark.too_common
        documents = [None, *scenes[0][1], *scenes[1][1]]
        expected = [
            (row, number, *passage)
            for row, document in enumerate(documents)
            for number, benchmark in enumerate(benchmarks)
            for passage in benchmark.find(document)
        ]
        assert rows_of(PassageScanner(indexes).scan(pa.array(documents))) == expected
        total += len(expected)
    assert total > 50


DISGUISES = {
    "verbatim": str,
    "upper case": str.upper,
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "curly quotes": lambda text: text.replace("'", "’").replace('"', "“"),
    "no punctuation": lambda text: "".join(" " if unicodedata.category(c)[0] == "P" else c for c in text),
    "punctuation deleted": lambda text: "".join(c for c in text if unicodedata.category(c)[0] != "P"),
    "wrapped and quoted": lambda text: "\r\n> ".join(textwrap.wrap(text, 16)),
    "emphasis": lambda text: " ".join(f"**_{word}_**" for word in text.split()),
    "full width": lambda text: "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text),
    "soft hyphens": "\u00ad".join,
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_no_disguise_hides_an_item(disguise):
    pages = [f"{prose(1, 300)}: {DISGUISES[disguise](item)} {prose(2, 300)}" for item in ITEMS]
    found = scan(indexed(ITEMS), *pages)
    assert found.rows.tolist() == found.items.tolist() == list(range(len(ITEMS)))
    assert (found.shares == 1).all()


def test_the_passage_is_the_fullest_copy():
    page = f"Überschrift 中. {QUESTION.replace('Monday', 'Friday')} {prose(0, 200)} ({QUESTION}) {QUESTION}"
    start = page.encode().index(QUESTION.encode())
    assert rows_of(scan(indexed(ITEMS), page)) == [(0, 0, 1, 1.0, start, start + len(QUESTION.encode()) - 1)]


def test_each_benchmark_has_its_own_threshold():
    item = prose(0, 20).split()
    indexes = [indexed([" ".join(item)], threshold) for threshold in (0.85, 0.8, 0.5)]
    found = PassageScanner(indexes).scan(pa.array([" ".join(item[:count]) for count in (17, 16, 15, 10, 9)]))
    assert rows_of(found[:2]) == [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2), (3, 2)]
    assert indexes[0].threshold == 0.85


@pytest.mark.parametrize("threshold", [0, -1, 80, float("nan")])
def test_a_threshold_is_a_share(threshold):
    with pytest.raises(UsageError, match="threshold"):
        PassageIndexBuilder(threshold)


def test_short_items_must_be_whole_and_shorter_ones_are_not_judged():
    han, thai = "".join(map(chr, range(0x4E00, 0x4E20))), "".join(map(chr, range(0xE01, 0xE1F)))
    items = [
        prose(0, 9),
        prose(1, 12),
        prose(2, 13),
        han[:14],
        han[15:30],
        thai[:0:-1],
        thai,
        None,
        "0 " * 50,
    ]
    index = indexed(items)
    assert index.too_short.tolist() == [0, 3, 5, 7, 8]
    assert scan(index, *items).rows.tolist() == [1, 2, 4, 6]
    assert scan(index, *(item and item[:-1] for item in items)).rows.tolist() == [2]


@pytest.mark.parametrize("length", [120, 1000, 40_000])
def test_a_long_item_is_found_by_any_four_fifths(length):
    item, lacking = prose(0, length).split(), length // 5
    parts = item[lacking:], item[:-lacking], item[:5] + item[lacking + 5 :], item[lacking + 1 :], item
    assert scan(indexed([" ".join(item)]), *map(" ".join, parts)).rows.tolist() == [0, 1, 2, 4]


def test_an_item_must_lie_in_one_window_of_one_document():
    halves = prose(0, 10), prose(1, 10)
    index = indexed([" ".join(halves)])
    assert scan(index, *halves, *(f" {prose(2, gap)} ".join(halves) for gap in (5, 40))).rows.tolist() == [2]


@pytest.mark.parametrize("threshold", [0.1, 0.8])
@pytest.mark.parametrize("count", [2, 3, 100])
@pytest.mark.parametrize("length", [1, 4, 13, 40])
def test_a_template_is_never_enough_and_never_needed(threshold, count, length):
    template = f"{prose('before', 300)} {{}} {prose('after', 20)}"
    questions = [prose(number, length) for number in range(count)]
    index = indexed([template.format(question) for question in questions], threshold)
    assert items_in(index, template.format("")) == items_in(index, template.format(prose(-500, length))) == []
    assert items_in(index, template.format(questions[1])) == [1]
    assert items_in(index, questions[1]) == ([1] if length >= 10 else [])


def test_an_item_that_is_only_the_template_is_not_judged():
    template = prose("template", 30)
    index = indexed([f"{template} {prose(number, 5 * number)}" for number in range(5)])
    assert (index.too_common.tolist(), items_in(index, template)) == ([0], [])


def test_each_column_is_an_item_unless_it_is_an_instruction():
    instruction = prose("instruction", 30)
    rows = [(QUESTION, ANSWER), (RUSSIAN, "14"), (CHINESE, None)]
    index = indexed([text for row in rows for text in (instruction, *row)], columns=3)
    assert (index.too_common.tolist(), index.too_short.tolist()) == ([0, 3, 6], [5, 8])
    pages = instruction, QUESTION, ANSWER, f"{instruction} {QUESTION} {ANSWER}", RUSSIAN
    assert [items_in(index, page) for page in pages] == [[], [1], [2], [1, 2], [4]]


def test_repeats_of_an_item_are_all_found():
    index = indexed([QUESTION, CHINESE, *[QUESTION.upper()] * 50])
    assert items_in(index, QUESTION) == [0, *range(2, 52)]


def test_a_page_of_one_repeated_phrase():
    """In quadratic time this would take hours."""
    phrase = prose(0, 7) + " "
    index = indexed([phrase + prose(1, 20), phrase[::-1] * 1000, prose(2, 15)])
    found = scan(index, phrase * 200_000, phrase[::-1] * 200_000, (prose(2, 14) + " ") * 100_000)
    assert rows_of(found[:3]) == [(1, 0, 1), (2, 0, 2)]


def test_batches_and_threads_change_nothing():
    items = [prose(number, 20) for number in range(200)]
    builder = PassageIndexBuilder()
    for start in range(0, 300, 70):
        builder.add(pa.array(items, pa.large_string())[start : start + 70])
    index = builder.finish()
    assert index.to_bytes() == indexed(items).to_bytes()
    assert items[0][:7].encode() not in index.to_bytes()

    filler = prose("filler", 2000)
    pages, scanner = pa.array([f"{filler} {item}" for item in items]), PassageScanner([index])
    forms = [pages, pa.chunked_array([pages[:7], pages[7:7], pages[7:]]), pages.dictionary_encode()]
    expected = [(row, 0, row, 1.0, len(filler) + 1, len(filler) + 160) for row in range(200)]
    with ThreadPoolExecutor(3) as pool:
        assert [rows_of(found) for found in pool.map(scanner.scan, forms)] == [expected] * 3


def test_nothing_to_find_and_nowhere_to_look():
    for indexes in ([], [PassageIndexBuilder().finish()], [indexed([], columns=2)], [indexed([""])]):
        assert rows_of(PassageScanner(indexes).scan(pa.array([QUESTION]))) == []
    assert rows_of(PassageScanner([indexed(ITEMS)]).scan(pa.chunked_array([], pa.string()))) == []


def test_a_list_is_no_index():
    with pytest.raises(DamageError, match="passages"):
        PassageIndex(HashedList.read(b"a", "values", "list.txt").to_bytes())


def test_the_stored_bytes_never_change():
    assert (
        xxhash.xxh64_hexdigest(indexed([*ITEMS, QUESTION, "short", ANSWER + QUESTION]).to_bytes())
        == "ebe768616766aa9f"
    )
