"""Turns what a user typed into a path or a URL, and a URL into a file system."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from puffer_core.errors import UsageError

StorageOptions = Mapping[str, Any]

# A password may hold a slash, so only digits mark what follows the colon as a port.
_SECRET_IN_URL = re.compile(r"://[^/\[]*:(?!\d+/).*@|^https?://([^/]*@|.*\?)")


def is_local(url: str) -> bool:
    return "://" not in url


def normalise(location: str | os.PathLike[str]) -> str:
    """An absolute path, or a URL with no slash at its end."""
    text = re.sub("^(file|local)://", "", os.fspath(location))
    if not text:
        raise UsageError("A location is empty. Give a path or a URL.")
    if is_local(text):
        return os.path.abspath(os.path.expanduser(text))
    if _SECRET_IN_URL.search(text):
        raise UsageError(
            "A URL holds a password or a query. URLs are recorded in the corpus, so pass credentials "
            "as storage options or through the environment."
        )
    return text.rstrip("/")


def modified_at(info: Mapping[str, Any]) -> float:
    """Seconds since the epoch. Each file system has its own name for it."""
    names = ("mtime", "LastModified", "last_modified", "created")
    when = next((info[name] for name in names if info.get(name)), 0.0)
    return when.timestamp() if isinstance(when, datetime) else float(when)


@contextmanager
def as_os_error(url: str) -> Iterator[None]:
    """Clients raise their own types for network and credential faults; callers know only `OSError`."""
    try:
        yield
    except MemoryError:
        raise
    except (FileNotFoundError, FileExistsError, PermissionError) as error:
        raise type(error)(f"{url}: {error}") from error
    except Exception as error:
        raise OSError(f"{url}: {error}") from error
