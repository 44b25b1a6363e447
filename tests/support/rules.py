"""One rule of each kind, and a way to make small inputs take the paths that large ones take."""

from puffer_core import Rule
from puffer_core.execution.budget import Budget
from puffer_core.index import copies, layout, rows
from puffer_core.stages import plan, spill
from tests.support.releases import text
from tests.support.tokenizer import train_tokenizer

KINDS = ["default", "puffer", "fineweb", "sedd", "simhash", "token", "short bands"]


def rule_of(kind, folder):
    if kind == "short bands":
        # Many candidates that fail verification.
        return Rule(shingle_size=4, bands=3, rows=1, hashes=50, verify=0.9)
    if kind != "token":
        return Rule.preset(kind)
    return Rule.from_options("bpe", tokenizer=train_tokenizer(text(0, 300), folder))


def shrink(patch, most):
    """Chunks, batches and spills of `most` items, a slice for each file, and several key ranges."""
    patch.setattr(Budget, "items", lambda self, size, limit: most)
    patch.setattr(copies, "FEWEST_COPIES", 2)
    patch.setattr(spill, "SHARD_ROWS", 8 * most)
    patch.setattr(layout, "ONE_SHARD_ENTRIES", 4 * most)
    patch.setattr(layout, "SHARD_ENTRIES", 8 * most)
    patch.setattr(rows, "WINDOW_BYTES", 4096)
    patch.setattr(plan, "SLICE_BYTES", 1)
