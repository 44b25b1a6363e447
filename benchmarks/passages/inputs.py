"""Pages, benchmarks, and the ways in which an item gets into a page."""

import json
import random
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from benchmarks.prose import Prose

TEMPLATE = (
    "Solve the following problem step by step. The last line of your response should be of the form "
    "Answer: $ANSWER, where $ANSWER is the answer to the problem.\n\n{}\n\nRemember to put your answer on "
    "its own line, and do not use a calculator or any other tool."
)
HAN = "\u4e00-\u9fff"
# A Chinese word is taken to be two characters, so that one word in 25 is two characters in 50.
WORD = re.compile(rf"[{HAN}]{{1,2}}|[^\W_{HAN}]+")


class Item(NamedTuple):
    question: str
    answer: str = ""


def generated(script: str, count: int, mean_bytes: int, spread: float = 0.5) -> list[str]:
    """Texts of different sizes are unrelated, apart from the phrases that all of them draw on."""
    prose = Prose(script, count, mean_bytes, spread, 0)
    prose.topics += mean_bytes << 32
    return prose.texts(np.arange(count)).to_pylist()


def generated_items(count: int, mean_bytes: int) -> list[Item]:
    return list(map(Item, generated("latin", count, mean_bytes), generated("latin", count, mean_bytes + 1)))


def read_pages(folder: Path | None) -> list[str]:
    if folder is None:
        return generated("latin", 16_000, 3000, 1) + generated("cjk", 8_000, 3001, 1)
    files = sorted(folder.rglob("*.parquet"))
    return pa.concat_tables(pq.read_table(file, columns=["text"]) for file in files)["text"].to_pylist()


def read_evals(folder: Path | None) -> tuple[list[Item], list[Item]]:
    """The items to find, and those of training sets, which are clean text in the same style."""
    if folder is None:
        return generated_items(1_500, 250), generated_items(7_500, 252)
    tests, training = [], []
    for file in sorted(folder.glob("*.jsonl*")):
        for fields in pyarrow.json.read_json(file).to_pylist():
            question = fields.get("question") or fields["prompt"]
            item = Item(question, fields.get("answer") or fields.get("canonical_solution", ""))
            (training if "train" in file.name else tests).append(item)
    return tests, training


def chinese_items(pages: list[str], count: int) -> list[Item]:
    """Lines of Chinese prose from the pages. Of those that share five characters, only the first is taken."""
    texts = pa.array(pages)
    chinese = texts.filter(pc.match_substring_regex(texts, f"[{HAN}]{{12}}")).to_pylist()
    lines = sorted({line for page in chinese for line in page.splitlines() if len(line) < 300})
    random.Random(0).shuffle(lines)
    items, seen = [], set()
    for line in lines:
        characters = "".join(re.findall(f"[{HAN}]", line))
        runs = {characters[at : at + 5] for at in range(len(characters) - 4)}
        if len(characters) >= max(26, 0.7 * len(line)) and not runs & seen and len(items) < count:
            items.append(Item(line))
            seen |= runs
    return items


def is_long_enough(item: Item) -> bool:
    return len(WORD.findall(item.question)) >= 13


def changed(text: str, chance: random.Random) -> str:
    """Every 25th word, from a random one of the first 25."""
    for word in reversed(list(WORD.finditer(text))[chance.randrange(25) :: 25]):
        other = "鲸鱼"[: len(word[0])] if re.match(f"[{HAN}]", word[0]) else "walrus"
        text = text[: word.start()] + other + text[word.end() :]
    return text


def unpunctuated(text: str, instead: str) -> str:
    return "".join(instead if unicodedata.category(letter)[0] == "P" else letter for letter in text)


def chat(item: Item) -> str:
    return f"<|user|>\nCan you help with this? **{item.question}**\n<|assistant|>\nOf course! {item.answer}"


FORMS: dict[str, Callable[[Item, random.Random], str]] = {
    "verbatim, with the answer": lambda item, _: f"{item.question}\n{item.answer}",
    "verbatim, without it": lambda item, _: item.question,
    "in a chat": lambda item, _: chat(item),
    "upper-cased and rewrapped, spaces for punctuation": lambda item, _: textwrap.fill(
        unpunctuated(f"{item.question} {item.answer}".upper(), " "), 40, break_long_words=not item.answer
    ),
    "punctuation deleted": lambda item, _: unpunctuated(f"{item.question} {item.answer}", ""),
    "one word in 25 changed": lambda item, chance: changed(f"{item.question}\n{item.answer}", chance),
}


def planted(texts: Iterable[str], pages: list[str]) -> list[str]:
    """Each text in the middle of a page."""
    chance = random.Random(0)
    hosts = ((text, chance.choice(pages)[:4000]) for text in texts)
    return [f"{page[: len(page) // 2]}\n\n{text}\n\n{page[len(page) // 2 :]}" for text, page in hosts]


def write_lines(path: Path, rows: Iterable[dict]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(fields, ensure_ascii=False) + "\n" for fields in rows)
    return path
