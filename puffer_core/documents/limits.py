"""What one document may be. Past a limit a file is refused, whatever the policy for bad rows."""

from puffer_core.errors import InputError

DOCUMENT_BYTES = 256 << 20
JSON_DEPTH = 1000


def too_large(place: str) -> InputError:
    return InputError(
        f"{place} is larger than {DOCUMENT_BYTES >> 20} MiB, the limit for one document. "
        "Split it or take it out."
    )
