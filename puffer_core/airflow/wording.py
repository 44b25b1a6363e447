"""The engine's messages, as Airflow's pages should show them."""

import re
from collections.abc import Iterable

# The engine's messages name the command's options. Each pattern maps to what a person does in Airflow.
_AIRFLOW_TERMS = {
    r"`puffer check`, then `puffer repair`": "the DAG puffer_maintain",
    r"`puffer repair`": "puffer_maintain",
    r"`puffer init` or a first `puffer ingest`": "A first run of puffer_ingest",
    r"`puffer exclude --([a-z-]+)`": "puffer_exclude, as “{}”",
    r"--json lists": "the task's XCom lists",
    r"pass --([a-z-]+)": "turn on “{}”",
    r"--no-([a-z-]+)": "“{}” off",
    r"--(device|bad-rows) (\w+)": "“{}” set to {}",
    r"--(confirm|unblock)": "“{}” on",
    r"--(inputs-at|abandoned-after)": "“{}”",
}
_COLUMNS = re.compile(r"([Pp])ass `--text-column ([^`]*)`")
_ROW = re.compile(r"^(  .+?) {2,}([\d,]+) +([\d.]+%)$")  # a table's row, aligned for a terminal
_USERS_TEXT = r"(?<!\w)'[^']*'(?!\w)|\"[^\"]*\"|^Reason: [\s\S]*"  # which is never reworded
_PHRASES = [
    (re.compile(rf"{_USERS_TEXT}|(?<![^\s(]){old}(?![\w-])"), new) for old, new in _AIRFLOW_TERMS.items()
]

_LINK = re.compile(r"([^\s`]*(?:://|www\.|@)[^\s`]*)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=:]|(?<=\d)[.)](?=\s|$)")


def title_of(option: str) -> str:
    """The title of an option's field in a form."""
    return re.sub("[-_]", " ", option).capitalize()


def in_airflow_terms(message: str) -> str:
    """With the form's fields and the DAGs in place of the command's options and subcommands."""

    def columns(found: re.Match[str]) -> str:
        names = found[2].replace(" --text-column ", " and ")
        return f"{'S' if found[1] == 'P' else 's'}et “Text column” to {names}"

    message = _ROW.sub(r"\1: \2 (\3)", _COLUMNS.sub(columns, message))
    for phrase, new in _PHRASES:
        message = phrase.sub(lambda found, new=new: _reworded(found, new), message)  # type: ignore[misc]
    return message


def _reworded(found: re.Match[str], new: str) -> str:
    if re.fullmatch(_USERS_TEXT, found[0]):
        return found[0]
    parts = found.groups()
    return new.format(*map(title_of, parts[:1]), *parts[1:])


def unchanged(reason: str) -> str:
    """The first line of the outcome of every run that changed nothing."""
    return f"Nothing changed. {reason.replace(': nothing was changed.', '.')}"


def as_markdown(lines: Iterable[str]) -> str:
    """Paragraphs that wrap, with indented lines as a list. All Markdown in the text is escaped."""
    blocks: list[str] = []
    was_item = False
    for line in filter(str.strip, "\n".join(lines).splitlines()):
        is_item = line.startswith("  ")
        blocks += ["\n" if is_item and was_item else "\n\n", "- " * is_item, _escaped(" ".join(line.split()))]
        was_item = is_item
    return "".join(blocks[1:])


def _escaped(line: str) -> str:
    pieces = _LINK.split(line)
    pieces[::2] = [_MARKUP.sub(_with_backslash, piece) for piece in pieces[::2]]
    # No escape stops an address from becoming a link, but a code span does.
    pieces[1::2] = [f"`{address}`" for address in pieces[1::2]]
    return "".join(pieces)


def _with_backslash(found: re.Match[str]) -> str:
    """A full stop after a number matters only where the number starts the line, as in a list."""
    is_harmless = found[0] in ".)" and not found.string[: found.start()].isdigit()
    return found[0] if is_harmless else f"\\{found[0]}"
