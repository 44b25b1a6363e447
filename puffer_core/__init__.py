"""Incremental fuzzy deduplication of a growing text corpus."""

from puffer_core.corpus import Corpus
from puffer_core.errors import ConflictError, DamageError, InputError, PufferError, UsageError
from puffer_core.execution.processes import ProcessRunner
from puffer_core.execution.spark import SparkRunner
from puffer_core.results import (
    ExcludeReport,
    IngestReport,
    LiftReport,
    ReorderReport,
    SnapshotReport,
    Status,
    WithdrawReport,
)
from puffer_core.rule import Rule
from puffer_core.version import __version__

__all__ = [
    "ConflictError",
    "Corpus",
    "DamageError",
    "ExcludeReport",
    "IngestReport",
    "InputError",
    "LiftReport",
    "ProcessRunner",
    "PufferError",
    "ReorderReport",
    "Rule",
    "SnapshotReport",
    "SparkRunner",
    "Status",
    "UsageError",
    "WithdrawReport",
    "__version__",
]
