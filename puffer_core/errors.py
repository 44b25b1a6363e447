"""Errors that name their cause. Running again cannot cure any of them; an `OSError` may pass."""


class PufferError(Exception):
    """Shown to the user as one message, with no traceback."""


class UsageError(PufferError, ValueError):
    """An option or argument that cannot be honoured."""


class InputError(PufferError):
    """An input file that is missing, malformed, changed or past a limit."""


class ConflictError(PufferError):
    """A request that the corpus's present state rules out."""


class DamageError(PufferError):
    """A stored object that is missing or fails its checksum."""


class SupersededError(ConflictError):
    """A run that was started again after later commits made it obsolete. It changed nothing."""


class VoidedError(PufferError):
    """An attempt whose files `gc` has collected. The work must start again under a new id."""
