"""Makes sample releases: invented articles, some of which are copied, edited or reformatted later."""

import json
import random
import textwrap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# In each language a sentence takes one phrase from each part, in order.
_PHRASES = {
    "en": """
        The harbour council|A survey team|The night ferry|Our reading group|The old observatory
        A local baker|The regional library|A retired engineer|The weather station|The chess club
        ---
        has measured|quietly rebuilt|wrote about|photographed|argued over|paid for|mapped|gave up on|tested
        ---
        the northern footpath|a crate of letters|a winter timetable|the salt marsh|a wooden bridge
        several brass lamps|the village archive|a new water pump|the limestone caves|the market hall
        ---
        before the frost|despite the rain|with borrowed tools|for the third time|during the festival
        at little cost|without any warning|as promised in May|over a single weekend|by candlelight
    """,
    "zh": """
        港口委员会|测量小组|夜间渡轮的船员|读书会|老天文台|镇上的面包师|地区图书馆|退休的工程师|气象站|巡回剧团
        ---
        在霜降之前|冒着大雨|用借来的工具|在节日期间|几经拖延之后|只用一个周末|借着烛光|赶在投票之前
        ---
        测量了|重建了|记录了|拍摄了|讨论了|资助了|整理了|检查了
        ---
        北边的小路|一箱旧信件|冬季时刻表|那片盐沼|一座木桥|春天的收成|村里的档案|新的水泵|石灰岩洞穴|集市大厅
    """,
    "ar": """
        قاس|أصلح|صور|وثق|ناقش|مول|زار|فحص
        ---
        مجلس الميناء|فريق المسح|خباز القرية|مهندس متقاعد|نادي الشطرنج|أمين المكتبة|طاقم العبارة|حارس المرصد
        ---
        الممر الشمالي|صندوق الرسائل|جدول الشتاء|الجسر الخشبي|محصول الربيع|أرشيف القرية|مضخة الماء|قاعة السوق
        ---
        قبل الصقيع|رغم المطر|بأدوات مستعارة|للمرة الثالثة|خلال المهرجان|بعد تأخير طويل|على ضوء الشموع
    """,
}
_FOOTERS = (
    "Share this article.",
    "Subscribe for more.",
    "Reprinted with permission.",
    "Comments are closed.",
)
_QUESTIONS = (
    "A ferry carries 48 passengers on each of its 7 daily crossings. How many does it carry in a week?",
    "Mira buys 3 lamps at 14 coins each and pays with a note worth 50. What change should she get back?",
    "Two pumps drain a cellar in 6 hours. Working at the same rate, how long would five of them need?",
)


def write_samples(landing: Path, releases: int = 4, documents: int = 2000, files: int = 2) -> list[str]:
    """Writes the releases that `landing` lacks, the same every time, and returns all their names."""
    chance, written = random.Random(0), list[str]()
    names = [f"crawl-{number:02}" for number in range(1, releases + 1)]
    for name in names:
        for _ in range(documents):
            is_copy = written and chance.random() < 0.3
            written.append(_copy(chance.choice(written), chance) if is_copy else _article(chance))
        table = pa.table({"id": [f"{name}/{row}" for row in range(documents)], "text": written[-documents:]})
        if not (landing / name).exists():
            _write_release(table, landing / name, files)
    return names


def write_curated(folder: Path, crawl: Path, documents: int = 300) -> None:
    """A small release that repeats articles of `crawl`. Its last ones quote the benchmark's questions."""
    chance, crawled = random.Random(1), pq.read_table(crawl)["text"].to_pylist()
    texts = chance.sample(crawled, documents - len(_QUESTIONS))
    texts += [f"{_article(chance)} This week's puzzle: {question.upper()}" for question in _QUESTIONS]
    if not folder.exists():
        ids = [f"{folder.name}/{row}" for row in range(documents)]
        _write_release(pa.table({"id": ids, "text": texts}), folder, 1)


def write_benchmark(path: Path) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps({"question": question}) + "\n" for question in _QUESTIONS))


def _write_release(table: pa.Table, folder: Path, files: int) -> None:
    draft = folder.with_name(f".{folder.name}")
    draft.mkdir(parents=True, exist_ok=True)
    rows = -(-len(table) // files)
    for part in range(files):
        pq.write_table(table.slice(part * rows, rows), draft / f"part-{part:03}.parquet")
    draft.rename(folder)


def _parts(language: str) -> list[list[str]]:
    return [part.strip().replace("\n        ", "|").split("|") for part in _PHRASES[language].split("---")]


_PARTS = {language: _parts(language) for language in _PHRASES}


def _article(chance: random.Random) -> str:
    (language,) = chance.choices(list(_PARTS), [8, 1, 1])
    space, stop = ("", "。") if language == "zh" else (" ", ".")
    sentences = (
        space.join(map(chance.choice, _PARTS[language])) + stop for _ in range(chance.randint(10, 24))
    )
    return space.join(sentences)


def _copy(text: str, chance: random.Random) -> str:
    cut = chance.randrange(len(text))
    start, stop = text.rfind(" ", 0, cut) + 1 or cut, text.find(" ", cut) + 1 or cut + 4
    match chance.randrange(5):
        case 0:
            return text
        case 1:
            return textwrap.fill(text, 60, break_long_words=False)
        case 2:
            return f"{text} {chance.choice(_FOOTERS)}"
        case 3:
            return text[:start] + text[stop:]
        case _:
            return f"Updated {chance.randint(1, 28)} March. {text[:start]}{text[stop:]}"
