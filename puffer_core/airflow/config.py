"""The config file, which names every corpus and location that a DAG may touch."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from puffer_core.catalog.manifest import matches
from puffer_core.errors import UsageError
from puffer_core.options import IngestOptions, Resources, options_of, parse_size
from puffer_core.rule import Rule
from puffer_core.storage.locations import is_local, normalise

CONFIG_VARIABLE = "PUFFER_CONFIG"
CONFIG_NAME = "puffer.toml"
# The options to which the config file may give a default.
CONFIGURABLE_OPTIONS: tuple[str, ...] = (
    "text_column",
    "id_column",
    "quality_column",
    "bad_rows",
    "memory",
    "workers",
    "device",
    "priority",
    "against",
)

CorpusName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*\Z", max_length=60)]
Seconds = Annotated[float, Meta(gt=0)]
Stage = Literal["default", "sign", "dedup_internal", "screen_history", "write", "compact", "withdraw"]


def configurable_options(kind: type[Any]) -> Sequence[str]:
    """Those that apply to `kind`. Only an ingest takes the columns, since a benchmark has other ones."""
    return (
        CONFIGURABLE_OPTIONS if kind is IngestOptions else [option.name for option in options_of(Resources)]
    )


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True): ...


class CorpusConfig(_Table, frozen=True, kw_only=True):
    """One `[corpora.NAME]` table. docs/airflow.md describes each setting."""

    url: str
    connection: str | None = None
    landing: str | None = None  # holds one folder for each release
    landing_connection: str | None = None  # by default `connection`; "" for none
    other_inputs: tuple[str, ...] = ()  # more places that a form may name
    watch: bool = True
    quiet_seconds: Seconds | None = None  # instead of waiting for a _SUCCESS marker
    rule: dict[str, Any] | None = None
    keep_removed: bool | None = None
    fanout: int | None = None
    newest_wins: bool | None = None
    quality_function: str | None = None
    options: dict[str, Any] = {}
    releases: dict[str, dict[str, Any]] = {}  # by a glob of names, options that overrule those above
    min_tasks: Annotated[int, Meta(ge=1, le=512)] = 1
    cache_dir: str | None = None
    cache_size: str = "10GB"

    @property
    def wanted_rule(self) -> Rule | None:
        if self.rule is None:
            return None
        # TOML has no null.
        return Rule.from_options(**{name: None if v == "none" else v for name, v in self.rule.items()})

    def options_for(self, kind: type[Any], release: object = None) -> dict[str, Any]:
        """The configured defaults of an operation. Of the globs that match a release, later ones prevail."""
        options = dict(self.options)
        for glob, more in self.releases.items():
            options |= more if isinstance(release, str) and matches(release, glob) else {}
        return {name: value for name, value in options.items() if name in configurable_options(kind)}

    def confine(self, locations: Iterable[str]) -> list[str]:
        """The full URLs of a form's locations, which must lie in `landing` or `other_inputs`.

        A relative one starts from `landing`.
        """
        roots = [root for root in (self.landing, *self.other_inputs) if root]
        urls = []
        for location in locations:
            is_relative = is_local(location) and not location.startswith("/")
            url = f"{self.landing}/{location}" if is_relative and self.landing else location
            climbs = ".." in unquote(location).replace("\\", "/").split("/")
            if climbs or not any(f"{url}/".startswith(f"{root.rstrip('/')}/") for root in roots):
                raise UsageError(
                    f"{location!r} is outside the corpus's input locations ({', '.join(roots) or 'none'}). "
                    "The config file names them, as landing and other_inputs."
                )
            urls.append(url)
        return urls


class Config(_Table, frozen=True, kw_only=True):
    """The whole file: the corpora, and the settings that all DAGs share."""

    corpora: Annotated[dict[CorpusName, CorpusConfig], Meta(min_length=1)]
    queues: dict[Stage, str] = {}
    pools: dict[Stage, str] = {}
    retries: Annotated[int, Meta(ge=0)] = 4
    retry_seconds: Seconds = 30
    poll_seconds: Seconds = 30
    late_file_seconds: Seconds = 900  # between looks into folders that are already ingested
    maintenance_schedule: str = "@weekly"  # "" for none

    def corpus(self, name: str) -> CorpusConfig:
        if name not in self.corpora:
            raise UsageError(f"No corpus {name!r} is configured. There are: {', '.join(self.corpora)}.")
        return self.corpora[name]

    @property
    def watched(self) -> list[str]:
        return [name for name, corpus in self.corpora.items() if corpus.landing and corpus.watch]


def config_path() -> Path:
    home = os.environ.get("AIRFLOW_HOME", "~/airflow")
    return Path(os.environ.get(CONFIG_VARIABLE) or f"{home}/{CONFIG_NAME}").expanduser()


def load_config(path: Path | None = None) -> Config:
    """Relative paths in the file start from its folder."""
    path = path or config_path()
    try:
        table = msgspec.toml.decode(path.read_text("utf-8-sig"))
        # One corpus at a time, because msgspec's messages leave out the keys of a dict.
        if isinstance(corpora := table.get("corpora"), dict):
            table["corpora"] = {name: _corpus(name, fields, path) for name, fields in corpora.items()}
        config = msgspec.convert(table, Config)
    except FileNotFoundError:
        raise UsageError(f"There is no config file at {path}. Write one, or set {CONFIG_VARIABLE}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not a valid config file: {error}") from None
    owners: dict[str, str] = {}
    for name, corpus in config.corpora.items():
        if owners.setdefault(corpus.url, name) != name:
            raise UsageError(f"{path} gives the corpora {owners[corpus.url]} and {name} the same url.")
    return config


def _corpus(name: str, fields: object, path: Path) -> CorpusConfig:
    try:
        msgspec.convert(name, CorpusName)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {name!r} cannot name a corpus: {error}") from None
    try:
        return _checked(_anchored(msgspec.convert(fields, CorpusConfig), path.parent))
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}, corpus {name}: {error}") from None


def _anchored(corpus: CorpusConfig, folder: Path) -> CorpusConfig:
    """With its relative paths made absolute, from `folder`."""

    def anchor(location: str) -> str:
        is_path = location and is_local(location)
        return normalise(folder / os.path.expanduser(location) if is_path else location)

    return replace(
        corpus,
        url=anchor(corpus.url),
        landing=corpus.landing and anchor(corpus.landing),
        other_inputs=tuple(map(anchor, corpus.other_inputs)),
        cache_dir=corpus.cache_dir and anchor(corpus.cache_dir),
    )


def _checked(corpus: CorpusConfig) -> CorpusConfig:
    for options in (corpus.options, *corpus.releases.values()):
        if unknown := sorted(options.keys() - CONFIGURABLE_OPTIONS):
            raise UsageError(
                f"options cannot set {', '.join(unknown)}, only {', '.join(CONFIGURABLE_OPTIONS)}."
            )
        if corpus.quality_function and options.get("quality_column"):
            raise UsageError("Scores come from quality_column or from quality_function, not from both.")
        IngestOptions("any", release="any", **options)  # raises on a bad value, better now than in a run
    if corpus.landing and f"{corpus.url}/".startswith(f"{corpus.landing}/"):
        raise UsageError("The corpus lies in its own landing folder, and would be taken for a release.")
    corpus.wanted_rule, parse_size(corpus.cache_size)  # each raises on a bad value
    return corpus
