"""Makes a command out of a function of a corpus, adding the options that commands share."""

import inspect
import json
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import MISSING
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import typer
from typer.core import TyperCommand

from puffer_core.cli.terminal import printable, progress_bars
from puffer_core.corpus import Corpus
from puffer_core.errors import UsageError
from puffer_core.options import Location, Option, options_of
from puffer_core.results import Report
from puffer_core.version import __version__

Function = TypeVar("Function", bound=Callable[..., Any])


class _OneValueEach(TyperCommand):
    """Refuses an option that is given twice, where typer would take the last and say nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if given.count(option) > 1 and not option.multiple and not is_switch:
                ctx.fail(f"{' or '.join([*option.opts, *option.secondary_opts])} may be given only once.")
        return super().parse_args(ctx, args)


class App(typer.Typer):
    """A group of commands, all of which refuse a repeated option."""

    def command(self, *args: Any, **settings: Any) -> Callable[[Function], Function]:
        return super().command(*args, cls=_OneValueEach, **settings)


app = App(
    help="Deduplicate a growing text corpus, one release at a time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_STORAGE = [
    Option("storage_option", list[str], None, "KEY=VALUE for fsspec. Keep secrets in the environment."),
    Option("input_storage_option", list[str], None, "The same for inputs, if they need others."),
    Option("cache_dir", str, None, "A local folder in which to cache a remote index."),
    Option("cache_size", str, "10GB", "The cap on that cache."),
    Option("json", bool, False, "Print one JSON object."),
]


class CommandResult(NamedTuple):
    """What a command returns: a report for `--json`, lines for people, and whether it exits with 0."""

    report: Report
    lines: Iterable[str]
    ok: bool = True


OpenCorpus = Callable[..., Corpus]  # opens the command's corpus; it takes further keywords of `Corpus`
Command = Callable[..., CommandResult]


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None: ...


def command(
    options: type[Any] | None = None, arguments: Sequence[str] = (), more: Sequence[Option] = ()
) -> Callable[[Command], Command]:
    """Register a function as a command with the fields of `options`, and `more`; `arguments` are positional.

    The function is called with an `OpenCorpus`, and with every option as a keyword.
    """

    def register(function: Command) -> Command:
        def run(corpus: str, **given: Any) -> None:
            storage = _settings(given.pop("storage_option"))
            inputs = _settings(given.pop("input_storage_option"))
            cache = {name: given.pop(name) for name in ("cache_dir", "cache_size")}
            as_json = given["json"] if "json" in inspect.signature(function).parameters else given.pop("json")
            with _stopping_on_signals(), progress_bars() as progress:

                def open_corpus(**settings: Any) -> Corpus:
                    return Corpus(
                        corpus, storage, input_storage_options=inputs, progress=progress, **cache, **settings
                    )

                result = function(open_corpus, **given)
            for line in [json.dumps(result.report.to_dict())] if as_json else map(printable, result.lines):
                print(line)
            raise typer.Exit(0 if result.ok else 1)

        location = Option(
            "corpus", str, MISSING, "The corpus: a folder, or an fsspec URL such as s3://bucket/web."
        )
        every = [location, *(options_of(options) if options else ()), *more, *_STORAGE]
        parameters = [_parameter(one, one is location or one.name in arguments) for one in every]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__, help=function.__doc__)(run)
        return function

    return register


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """Ctrl-C, or the SIGTERM of a scheduler, ends the work as an error does: after cleaning up."""

    def stop(number: int, _: object) -> None:
        raise _Stopped(number)

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except _Stopped as stopped:
        print("Interrupted. The corpus is sound: run the same command again to finish.", file=sys.stderr)
        raise typer.Exit(128 + stopped.args[0]) from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Stopped(KeyboardInterrupt):
    """Holds the number of the signal."""


def _parameter(option: Option, is_argument: bool) -> inspect.Parameter:
    name, kind, default, text = option
    if any(get_origin(member) is Sequence for member in get_args(kind)):
        kind, default = list[str], [default] if isinstance(default, str) else default
    elif kind in (str | int, str | int | None, Location, Location | None):
        kind = str
    flag = "--" + name.replace("_", "-")
    flags = [f"{flag}/--no-{flag[2:]}" if kind is bool and default is not False else flag]
    info = (
        typer.Argument(help=text)
        if is_argument
        else typer.Option(*flags, help=text, show_default=bool(default))
    )
    default = inspect.Parameter.empty if default is MISSING else default
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )


def _settings(pairs: list[str] | None) -> dict[str, Any] | None:
    """Storage options from KEY=VALUE pairs. A value that is valid JSON is parsed."""
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError("Write a storage option as KEY=VALUE.")
        if key in settings:
            raise UsageError(f"The storage option {key!r} may be given only once.")
        settings[key] = value
        # Digits stay text: a key or a bucket may be made of them.
        with suppress(ValueError):
            if not value.isdigit():
                settings[key] = json.loads(value)
    return settings or None
