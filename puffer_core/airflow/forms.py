"""Trigger forms, built from the same definitions as the command's options."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING
from typing import Any, Literal, get_args, get_origin

from airflow.sdk import DAG, Param

from puffer_core.airflow.config import Config, CorpusConfig, configurable_options
from puffer_core.airflow.wording import title_of
from puffer_core.options import Location, Option, Resources, options_of

_JSON_TYPES = {bool: "boolean", str: "string", int: "integer", float: "number"}
_NAMES = str | Sequence[str]
_SECTIONS = {option.name: "Resources" for option in options_of(Resources)}
_SECTIONS |= dict.fromkeys(("priority", "against"), "Order")
_NOT_BLANK = {"pattern": r"\S"}
# Checks that the form makes before a run starts. The first task checks everything else.
_LIMITS: dict[str, dict[str, Any]] = {
    "memory": {"pattern": r"^\s*(\d+(\.\d+)?\s*([KMGTkmgt][Ii]?)?[Bb]?\s*)?$"},
    "workers": {"minimum": 1},
    "abandoned_after": {"minimum": 0},
    "threshold": {"exclusiveMinimum": 0, "maximum": 1},
    "name": _NOT_BLANK,
    "release": _NOT_BLANK,
}
_HINTS = {
    "inputs": "Files, folders or globs in the landing folder, one a line. By default, the release's folder.",
    "inputs_at": "Folders to which inputs have moved, one a line. They must be configured input locations.",
}


def form(config: Config, *kinds: type[Any], without: Collection[str] = ()) -> dict[str, Param]:
    """A choice of corpus, then the options of `kinds`."""
    names = list(config.corpora)
    options = [option for kind in kinds for option in options_of(kind) if option.name not in without]
    options.sort(key=lambda option: option.name not in ("release", "name"))
    corpus = Param(
        names[0], "One of the corpora in the config file.", type="string", enum=names, title="Corpus"
    )
    return {"corpus": corpus} | {
        option.name: _param(option, configurable_options(kinds[0])) for option in options
    }


def add_form(dag: DAG, fields: Mapping[str, Param]) -> None:
    """Call it after adding the tasks. Each later task would copy the form, which slows every task's start."""
    dag.params.update(fields)


def any_corpus(config: Config) -> Param:
    """The field `corpus`, for a DAG that can also work on all corpora."""
    choices = {"enum": [*config.corpora, None], "values_display": {"null": "all corpora"}}
    return Param(
        None, "One corpus, or all.", schema={"type": ["string", "null"], "title": "Corpus"} | choices
    )


def keywords_from_form(kind: type[Any], params: Mapping[str, Any], corpus: CorpusConfig) -> dict[str, Any]:
    """The keywords for `kind`: from the form, else from the config file. Other keys are ignored."""
    keywords, configured = {}, corpus.options_for(kind, params.get("release"))
    for option in options_of(kind):
        value = params.get(option.name)
        if option.kind == _NAMES and isinstance(value, list):
            value = [line for line in value if line] or None
        if _is_locations(option):
            by_default = [params["release"]] if option.default is MISSING else []
            keywords[option.name] = corpus.confine([line for line in value or () if line] or by_default)
        elif value not in (None, ""):
            keywords[option.name] = value
        elif option.name in configured:
            keywords[option.name] = configured[option.name]
    return keywords


def _is_locations(option: Option) -> bool:
    return bool(option.kind == Location | Sequence[Location])


def _param(option: Option, configurable: Collection[str]) -> Param:
    name, kind, default, text = option
    title = title_of(name)
    if _is_locations(option):
        lines = {"type": ["array", "null"], "items": {"type": "string"}}
        return Param(
            None, _HINTS.get(name, f"{text} In a configured input location."), schema=lines | {"title": title}
        )
    choices = list(get_args(kind)) if get_origin(kind) is Literal else None
    plain = str if choices else (get_args(kind) or [kind])[0]
    schema: dict[str, Any] = {"type": _JSON_TYPES[plain], "title": title} | _LIMITS.get(name, {})
    if kind == _NAMES:
        # The form shows the first type, and a run's conf may also give one name as a string.
        schema |= {"type": ["array", "string"], "items": {"type": "string"}}
        text += " One a line."
    if default is MISSING:
        schema |= {"minItems": 1} if kind == _NAMES else {}
        return Param(description=text, schema=schema)
    default = None if default == () else default
    if name in configurable:
        schema["section"] = _SECTIONS.get(name, "Columns and bad rows")
        text += " If empty, the config file's" + (f", or else “{default}”." if default else ".")
        default = None
    if default is None:
        schema["type"] = [*schema["type"], "null"] if kind == _NAMES else [schema["type"], "null"]
    if choices:
        schema["enum"] = [*choices, None] if default is None else choices
        schema["values_display"] = {"null": "as configured"}
    return Param(default, text, schema=schema)
