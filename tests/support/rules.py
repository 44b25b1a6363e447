"""One rule of each kind, and a way to make small inputs take the paths that large ones take."""

from puffer_core import Rule
from puffer_core.sizes import SIZES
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
    patch.setattr(SIZES, "batch_items", most)
    patch.setattr(SIZES, "fewest_copies", 2)
    patch.setattr(SIZES, "spill_shard_rows", 8 * most)
    patch.setattr(SIZES, "one_shard_entries", 4 * most)
    patch.setattr(SIZES, "shard_entries", 8 * most)
    patch.setattr(SIZES, "window_bytes", 4096)
    patch.setattr(SIZES, "slice_bytes", 1)
