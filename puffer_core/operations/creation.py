"""Creates a corpus, and holds an existing one to the settings that a caller expects."""

from typing import NamedTuple

from puffer_core.catalog.manifest import Manifest, Settings
from puffer_core.catalog.paths import FOLDERS, precedes_first_commit, tokenizer_path
from puffer_core.errors import ConflictError, UsageError
from puffer_core.execution.session import Session
from puffer_core.rule import Rule

DEFAULT_FANOUT = 16
MAX_FANOUT = 64


class ExpectedSettings(NamedTuple):
    """None accepts what the corpus has, and gives a new one the default."""

    rule: Rule | None = None
    keep_removed: bool | None = None
    fanout: int | None = None
    newest_wins: bool | None = None


def require_settings(session: Session, manifest: Manifest, expected: ExpectedSettings) -> None:
    settings = manifest.settings
    differences = settings.rule.differences(expected.rule) if expected.rule else []
    for name in ("keep_removed", "fanout", "newest_wins"):
        if getattr(expected, name) not in (None, getattr(settings, name)):
            differences.append(f"{name}: {getattr(settings, name)}, not {getattr(expected, name)}")
    if differences:
        raise ConflictError(
            f"The corpus at {session.store.url} was created with {'; '.join(differences)}. These are fixed: "
            "leave them out, or make a new corpus."
        )


def ensure_corpus(session: Session, expected: ExpectedSettings) -> bool:
    """Returns whether this call created it."""
    if not session.log.exists():
        _refuse_folder_in_use(session)
    created = not session.log.exists() and session.log.append(_first_manifest(session, expected))
    require_settings(session, session.log.seen(), expected)
    return created


def _refuse_folder_in_use(session: Session) -> None:
    """Other files may lie beside the corpus's folders, but none in them."""
    store = session.store
    found = dict(zip(FOLDERS, store.each(store.first_under, FOLDERS), strict=True))
    if found["manifests"] not in (None, "manifests"):
        found["manifests"] = next(
            (f.path for f in store.walk("manifests") if not precedes_first_commit(f.path)), None
        )
    # Another writer may have created the corpus meanwhile.
    if (path := next(filter(None, found.values()), None)) and not session.log.find_head():
        raise UsageError(
            f"{store.url} is in use: it holds {path}, which PUFFER did not write. A corpus keeps its files "
            f"in {', '.join(f'{name}/' for name in FOLDERS)}. Choose a new or an empty folder."
        )


def _first_manifest(session: Session, expected: ExpectedSettings) -> Manifest:
    rule, fanout = expected.rule or Rule(), DEFAULT_FANOUT if expected.fanout is None else expected.fanout
    if not 2 <= fanout <= MAX_FANOUT:
        raise UsageError(f"fanout must be from 2 to {MAX_FANOUT}; got {fanout}.")
    tokenizer = None
    if (text := rule.tokenizer_json()) is not None:
        tokenizer = session.store.put(tokenizer_path(text.encode()), text.encode())
    empty = Manifest(
        Settings(rule, bool(expected.keep_removed), fanout, tokenizer, bool(expected.newest_wins))
    )
    return empty.with_commit(empty.next_commit("init"))
