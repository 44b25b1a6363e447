"""Limits on one document. `SIZES.document_bytes` holds whatever the policy for bad rows."""

from puffer_core.errors import InputError
from puffer_core.sizes import SIZES

JSON_DEPTH = 1000


def too_large(place: str) -> InputError:
    return InputError(
        f"{place} is larger than {SIZES.document_bytes >> 20} MiB, the limit for one document. "
        "Split it or take it out."
    )
