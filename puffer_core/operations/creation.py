"""Creates a corpus, and holds an existing one to the settings that a caller expects."""

from typing import NamedTuple

from puffer_core.errors import ConflictError, UsageError
from puffer_core.index.manifest import Manifest, Settings
from puffer_core.rule import Rule
from puffer_core.stages.site import Site, new_commit
from puffer_core.storage import digest_of

DEFAULT_FANOUT = 16
MAX_FANOUT = 64


class Wanted(NamedTuple):
    """None accepts what the corpus has, and gives a new one the default."""

    rule: Rule | None = None
    keep_removed: bool | None = None
    fanout: int | None = None


def require_settings(site: Site, manifest: Manifest, wanted: Wanted) -> None:
    settings = manifest.settings
    differences = settings.rule.differences(wanted.rule) if wanted.rule else []
    for name in ("keep_removed", "fanout"):
        if getattr(wanted, name) not in (None, getattr(settings, name)):
            differences.append(f"{name}: {getattr(settings, name)}, not {getattr(wanted, name)}")
    if differences:
        raise ConflictError(
            f"The corpus at {site.store.url} was created with {'; '.join(differences)}. These are fixed: "
            "leave them out, or make a new corpus."
        )


def ensure_corpus(site: Site, wanted: Wanted) -> bool:
    """Returns whether this call created it."""
    created = not site.log.exists() and site.log.append(_first_manifest(site, wanted))
    require_settings(site, site.log.seen(), wanted)
    return created


def _first_manifest(site: Site, wanted: Wanted) -> Manifest:
    rule, fanout = wanted.rule or Rule(), DEFAULT_FANOUT if wanted.fanout is None else wanted.fanout
    if not 2 <= fanout <= MAX_FANOUT:
        raise UsageError(f"fanout must be from 2 to {MAX_FANOUT}; got {fanout}.")
    tokenizer = None
    if (text := rule.tokenizer_json()) is not None:
        tokenizer = site.store.put(f"manifests/tokenizer-{digest_of([text.encode()])}.json", text.encode())
    empty = Manifest(Settings(rule, bool(wanted.keep_removed), fanout, tokenizer))
    return empty.after(new_commit(empty, "init"))
