"""The folder, chosen by the user, into which labels, changes and dry runs are written."""

from puffer_core.catalog.paths import FOLDERS
from puffer_core.errors import UsageError
from puffer_core.execution.session import Session
from puffer_core.storage import Store
from puffer_core.storage.opening import open_store


def output_store(session: Session, location: str) -> Store:
    """It uses the inputs' storage options, since it is the user's folder and not the corpus's."""
    url = session.sources.normalise(location)
    return open_store(url, session.address.input_storage_options, None, 0)


def require_unused(session: Session, location: str) -> str:
    """The URL of `location`, if results can go there without touching or mixing with other files."""
    url, resolve = session.sources.normalise(location), session.sources.resolve
    if f"{resolve(url)}/".startswith(tuple(f"{resolve(session.store.url)}/{name}/" for name in FOLDERS)):
        raise UsageError(f"{url} lies inside the corpus. Choose another folder for the output.")
    if session.sources.stat(url) or output_store(session, url).first_under(""):
        raise UsageError(f"{url} is not empty. Choose a new folder for the output, or delete that one.")
    return url
