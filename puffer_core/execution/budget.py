"""The memory, threads and device that a process may use, and the size of every batch that follows."""

from typing import Self

import msgspec

from puffer_core.execution.heap import give_back_above
from puffer_core.options import Resources, parse_size
from puffer_core.rule import Rule
from puffer_core.sizes import SIZES
from puffer_core.threads import usable_cores

_THREAD_BYTES = 96 << 20  # a thread that has this much never waits for memory
_MOST_THREADS_FOR_GPU = 8  # more are held up by the interpreter, and not by signing
_EXPANSION = 8  # a generous guess at decoded bytes for each stored byte


class Budget(msgspec.Struct, frozen=True):
    """A quarter of the memory is scratch, a quarter is slack, and the threads share the rest."""

    memory: int
    workers: int | None  # None for as many as the machine that runs the task has cores
    device: str
    input_bytes: int = 0  # set aside before the rest is divided, to keep inputs decoded in scratch

    @classmethod
    def of(cls, resources: Resources) -> Self:
        return cls(parse_size(resources.memory), resources.workers, resources.device)

    def holding_inputs(self, stored_bytes: int) -> Self:
        """With room for inputs of that size, if the threads can spare enough for a good part of them."""
        spare = max(self.memory // 8, min(self.memory // 2, self.memory - self.threads * _THREAD_BYTES))
        room = min(spare, _EXPANSION * stored_bytes) if stored_bytes <= spare else 0
        return msgspec.structs.replace(self, input_bytes=room)

    def device_for(self, stored_bytes: int) -> str:
        """For a process that is to sign inputs of that size."""
        is_worth_opening = self.threads <= min(
            _MOST_THREADS_FOR_GPU, stored_bytes // SIZES.gpu_bytes_a_thread
        )
        return "cpu" if self.device == "auto" and not is_worth_opening else self.device

    @property
    def threads(self) -> int:
        """Each needs room for a batch, so a small budget gets fewer."""
        return min(self.workers or usable_cores(), self.memory // 8_000_000)

    @property
    def scratch_bytes(self) -> int:
        return self.input_bytes + (self.memory - self.input_bytes) // 4

    @property
    def thread_bytes(self) -> int:
        return (self.memory - self.input_bytes) // 2 // (self.threads + 1)

    def text_bytes(self, most: int) -> int:
        """In one batch of records. Decoders, writers and the queues between them hold several."""
        return min(most, self.thread_bytes // 8)

    @property
    def index_entries(self) -> int:
        return self.items(160, 1 << 21)

    def spilled_rows(self, row_bytes: int) -> int:
        """A spill holds its rows three times over while it sorts them, and a stage may fill several."""
        return self.items(8 * row_bytes + 200, 1 << 21)

    def signed_rows(self, rule: Rule) -> int:
        """In one batch of records, since short texts are outweighed by their signatures."""
        return self.items(8 * (8 * rule.bands + rule.signature_bytes), 1 << 20)

    def chunk_documents(self, rule: Rule) -> int:
        """Writing a chunk takes about as much again, for its witnesses and its removal list."""
        return self.items(20 * rule.bands + 3 * rule.signature_bytes + 140, 1 << 20)

    def items(self, item_bytes: int, most: int) -> int:
        """How many each thread may hold at once."""
        return SIZES.batch_items or max(1, min(most, self.thread_bytes // item_bytes))

    def tidy(self) -> None:
        """Call after letting go of a large batch."""
        give_back_above(self.memory)
