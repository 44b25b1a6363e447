"""Writes docs/python.md from the docstrings and the options' definitions: `python -m docs.make_reference`."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

import puffer_core
from puffer_core import Corpus, ProcessRunner, Rule, SparkRunner
from puffer_core.options import Option, options_of

PAGE = Path(__file__).with_name("python.md")
RULE_METHODS = ["preset", "from_options", "describe", "match_chance", "band_keys"]
UNSTABLE = "Not part of the stable API"
SHARED_BY = 3  # an option of so many methods is described once

INTRODUCTION = """\
# Python reference

<!-- Made by `python -m docs.make_reference`. Edit the docstrings, not this page. -->

Every name here is imported from `puffer_core`. The commands of `puffer` are methods of `Corpus`, and their
options are keywords: `--text-column` is `text_column`, and `--no-publish` is `publish=False`. The DAGs' forms
have the same names. An option that can be repeated takes one value or a list.
"""
RULE_FIELDS = "Its fields are the [options of `init`](rules.md#options-of-init)."
RESULTS = """\
Results are immutable. A report's `to_dict()` gives plain JSON types, as `--json` prints them. The manual has
more on the reports of an [ingest](first-run.md#the-ingest-report),
a [withdrawal](withdrawing.md#the-withdrawal-report), an [exclusion](exclusions.md#the-receipt) and
[`report`](explain.md#report), and on [stored records](format.md).
"""
ERRORS = """\
Running again cures none of these. A fault of the storage is an `OSError`, and may pass.
[After a failure](failures.md#errors) has the messages and what to do.
"""


def corpus_methods() -> dict[str, Any]:
    members = {name: getattr(Corpus, name) for name in vars(Corpus) if not name.startswith("_")}
    return {name: member for name, member in members.items() if UNSTABLE not in member.__doc__}


def options_taken(method: Any) -> list[Option]:
    kind = getattr(method, "__annotations__", {}).get("options")
    return options_of(kind) if kind else []


def exported(base: type) -> list[Any]:
    members = (getattr(puffer_core, name) for name in puffer_core.__all__)
    return [member for member in members if isinstance(member, type) and issubclass(member, base)]


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def option_table(options: Iterable[Option]) -> str:
    def meaning(option: Option) -> str:
        if get_origin(option.kind) is not Literal:
            return option.help
        return f"{option.help} One of {', '.join(f'`{value}`' for value in get_args(option.kind))}."

    return table(["keyword", "meaning"], ([f"`{option.name}`", meaning(option)] for option in options))


def signature(name: str, function: Callable[..., Any]) -> str:
    """Without the parameters' types, which each version of Python spells in its own way."""
    full = inspect.signature(function)
    given = [one.replace(annotation=one.empty) for one in full.parameters.values() if one.name != "self"]
    given.sort(key=lambda one: (one.kind, one.default is not one.empty))
    result = full.return_annotation
    if result is None or result is full.empty:
        return f"`{name}{inspect.Signature(given)}`"
    returned = result.__name__ if type(result) in (type, type(msgspec.Struct)) else result
    return f"`{name}{inspect.Signature(given)} -> {returned}`"


def entry(name: str, member: Any, options: list[Option]) -> Iterator[str]:
    yield f"### {name}"
    yield "A property." if isinstance(member, property) else signature(name, member)
    yield inspect.cleandoc(member.__doc__)
    if options:
        yield option_table(options)


def fields(kind: Any) -> str:
    """Each with the comment that stands beside it. Those of an exported base are only referred to."""
    found = re.findall(r"^    (\w+): [^#\n]*(?:# (.*))?$", inspect.getsource(kind), re.MULTILINE)
    own = [f"`{name}`" + (f" ({comment})" if comment else "") for name, comment in found]
    inherited = [
        f"those of `{base.__name__}`" if base.__name__ in puffer_core.__all__ else fields(base)
        for base in kind.__bases__
        if base.__struct_fields__
    ]
    return ", ".join(own + inherited)


def summary(kind: type) -> str:
    return " ".join(inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0].split())


def paragraphs() -> Iterator[str]:
    methods = corpus_methods()
    uses = Counter(option for method in methods.values() for option in options_taken(method))
    shared = [option for option, count in uses.items() if count >= SHARED_BY]
    yield from [INTRODUCTION, "## Corpus", signature("Corpus", Corpus), inspect.getdoc(Corpus) or ""]
    yield from ["These mean the same in every method that takes them:", option_table(shared)]
    for name, method in methods.items():
        yield from entry(
            f"Corpus.{name}", method, [one for one in options_taken(method) if one not in shared]
        )

    yield from ["## Rule", inspect.getdoc(Rule) or "", RULE_FIELDS]
    for name in RULE_METHODS:
        yield from entry(f"Rule.{name}", getattr(Rule, name), [])
    yield "## Runners"
    for runner in (ProcessRunner, SparkRunner):
        yield from entry(runner.__name__, runner, [])

    results = [kind for kind in exported(msgspec.Struct) if kind is not Rule and kind.__struct_fields__]
    rows = ([f"`{kind.__name__}`", summary(kind), fields(kind)] for kind in results)
    yield from ["## Results", RESULTS, table(["type", "is", "fields"], rows)]

    rows = (
        [f"`{kind.__name__}`", ", ".join(f"`{base.__name__}`" for base in kind.__bases__), summary(kind)]
        for kind in exported(Exception)
    )
    yield from ["## Errors", ERRORS, table(["error", "is a", "means"], rows)]


def page() -> str:
    return "\n\n".join(paragraph.strip() for paragraph in paragraphs()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
