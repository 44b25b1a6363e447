"""The rule: what makes two documents match. A corpus stores it and never changes it."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any, Literal, get_args

import msgspec

from puffer_core.errors import UsageError
from puffer_core.signatures import SIMHASH_BITS, Texts, band_keys
from puffer_core.signatures.chances import minhash_chance, simhash_chance
from puffer_core.signatures.tokenizer import fetch_tokenizer_json

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Method = Literal["minhash", "simhash"]
Shingle = Literal["char", "word", "token"]

MAX_SHINGLE_SIZE = 64
MAX_HASHES = 1024
# K + 1 bands share 128 bits, and below 16 bits a band sends unrelated documents to one bucket in droves.
MAX_DISTANCE = 7
MIN_THRESHOLD = 0.3

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "puffer": {"verify": None},
    "fineweb": {"shingle": "word", "bands": 14, "rows": 8, "verify": None},
    "nemo": {"shingle_size": 24, "bands": 20, "rows": 13, "verify": None},
    "sedd": {"shingle_size": 5, "bands": 16, "rows": 8, "bucket_limit": None},
    "bpe": {"shingle": "token", "tokenizer": "openai-community/gpt2", "bands": 20, "rows": 10, "verify": 0.9},
    "simhash": {"method": "simhash"},
}

_USUAL_SHINGLE_SIZE = {"char": 20, "word": 5, "token": 3}
_DERIVED: Any = msgspec.UNSET


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Fields left out are derived from those given, so equal rules compare equal.

    `Rule()` is 20-character shingles, 128 hashes, 8 bands of 8 rows, verified at 0.8.
    """

    method: Method = "minhash"
    shingle: Shingle = _DERIVED
    shingle_size: int = _DERIVED
    hashes: int = _DERIVED
    bands: int = _DERIVED
    rows: int = _DERIVED
    verify: float | None = _DERIVED
    bucket_limit: int | None = _DERIVED
    tokenizer: str | None = None
    distance: int | None = None

    def __post_init__(self) -> None:
        _require_choice("method", self.method, get_args(Method))
        self._settle_shingles()
        if self.method == "simhash":
            self._settle_simhash()
        else:
            self._settle_minhash()

    @classmethod
    def preset(cls, name: str) -> Rule:
        return cls.from_options(preset=name)

    @classmethod
    def from_options(
        cls, /, preset: str | None = None, threshold: float | None = None, **fields: Any
    ) -> Rule:
        """A preset, changed by a similarity threshold and by single fields."""
        name = "default" if preset is None else preset
        _require_choice("preset", name, tuple(PRESETS))
        for field in fields:
            _require_choice("a rule option", field, cls.__struct_fields__)
        chosen = PRESETS[name] | fields
        if chosen.get("shingle") != "token" and "tokenizer" not in fields:
            chosen.pop("tokenizer", None)
        if threshold is not None:
            if chosen.get("method") == "simhash":
                raise UsageError("SimHash takes a distance, not a threshold.")
            if clashes := sorted(fields.keys() & {"bands", "rows", "verify"}):
                raise UsageError(f"A threshold chooses {' and '.join(clashes)}: give one or the other.")
            chosen |= _fields_for(threshold)
        return cls(**chosen)

    @property
    def verifies(self) -> bool:
        return self.verify is not None

    @property
    def measure(self) -> str:
        """The similarity that signatures estimate."""
        return "cosine" if self.method == "simhash" else "Jaccard"

    @property
    def needed(self) -> int:
        """How many positions must agree."""
        # Rounded first because 0.55 * 200 is a hair above 110.
        return math.ceil(round((self.verify or 0) * self.hashes, 9))

    @property
    def signature_bytes(self) -> int:
        if self.method == "simhash":
            return SIMHASH_BITS // 8
        return self.hashes if self.verifies else 0

    def match_chance(self, similarity: float) -> float:
        """The chance that two documents match, from their Jaccard similarity (for SimHash, their cosine)."""
        _require_share("similarity", similarity, 0)
        return (simhash_chance if self.method == "simhash" else minhash_chance)(self, similarity)

    def differences(self, other: Rule) -> list[str]:
        """One line for each field that differs, this rule's value first."""
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in self.__struct_fields__)
        return [f"{name}: {ours}, not {theirs}" for name, ours, theirs in pairs if ours != theirs]

    def describe(self) -> str:
        unit = "character" if self.shingle == "char" else self.shingle
        shingles = f"{self.shingle_size}-{unit} shingles" + (f" ({self.tokenizer})" if self.tokenizer else "")
        if self.method == "simhash":
            return f"SimHash of {shingles}, {self.hashes} bits, within distance {self.distance}"
        check = f"verified at {self.verify:g}" if self.verify else "bands alone"
        return f"MinHash of {shingles}, {self.hashes} hashes, {self.bands} bands of {self.rows}, {check}"

    def tokenizer_json(self) -> str | None:
        return None if self.tokenizer is None else fetch_tokenizer_json(self.tokenizer)

    def band_keys(self, texts: Texts) -> NDArray[np.uint64]:
        """(documents, bands) keys, computed on the calling thread. A text with no keys gets zeros."""
        return band_keys(self, texts, self.tokenizer_json())

    def _set(self, name: str, value: object) -> None:
        msgspec.structs.force_setattr(self, name, value)

    def _default(self, **values: object) -> None:
        for name, value in values.items():
            if getattr(self, name) is _DERIVED:
                self._set(name, value)

    def _settle_shingles(self) -> None:
        simhash = self.method == "simhash"
        if isinstance(self.tokenizer, os.PathLike):
            self._set("tokenizer", os.fspath(self.tokenizer))
        self._default(shingle="token" if self.tokenizer else "word" if simhash else "char")
        _require_choice("shingle", self.shingle, get_args(Shingle))
        bag = simhash and self.shingle != "char"
        self._default(shingle_size=1 if bag else _USUAL_SHINGLE_SIZE[self.shingle])
        _require_count("shingle_size", self.shingle_size, 1, MAX_SHINGLE_SIZE)
        if self.shingle == "token" and not (self.tokenizer and isinstance(self.tokenizer, str)):
            raise UsageError("Token shingles need a tokenizer: a Hugging Face name or a tokenizer.json file.")
        if self.shingle != "token" and self.tokenizer is not None:
            raise UsageError(f"A tokenizer is only for token shingles, and shingle is {self.shingle!r}.")

    def _settle_minhash(self) -> None:
        if self.distance is not None:
            raise UsageError("A distance is only for SimHash. For MinHash, set verify or a threshold.")
        self._default(bands=8, rows=8, verify=0.8, bucket_limit=4096)
        _require_count("bands", self.bands, 1, MAX_HASHES)
        _require_count("rows", self.rows, 1, MAX_HASHES)
        banded = self.bands * self.rows
        _require_count("bands x rows", banded, 1, MAX_HASHES)
        self._default(hashes=max(128, banded) if self.verifies else banded)
        _require_count(f"hashes, for {self.bands} bands of {self.rows},", self.hashes, banded, MAX_HASHES)
        if self.bucket_limit is not None:
            _require_count("bucket_limit", self.bucket_limit, 1, 2**31 - 1)
        if self.verify is None:
            self._set("bucket_limit", None)
        else:
            _require_share("verify", self.verify, 0.01)
            self._set("verify", float(self.verify))

    def _settle_simhash(self) -> None:
        distance = 3 if self.distance is None else self.distance
        _require_count("distance", distance, 0, MAX_DISTANCE)
        implied = {
            "distance": distance,
            "hashes": SIMHASH_BITS,
            "bands": distance + 1,
            "rows": SIMHASH_BITS // (distance + 1),
            "verify": 1 - distance / SIMHASH_BITS,
            "bucket_limit": None,
        }
        for name, value in implied.items():
            if name != "distance" and getattr(self, name) not in (_DERIVED, value):
                raise UsageError(f"SimHash within distance {distance} has {name}={value}: leave {name} out.")
            self._set(name, value)


def _fields_for(threshold: float) -> dict[str, Any]:
    """The fewest, then longest, bands that put up three in four pairs at the threshold for verification."""
    _require_share("threshold", threshold, MIN_THRESHOLD)
    shapes = [(8, rows) for rows in range(16, 4, -1)]
    shapes += [(bands, 4) for bands in range(8, 33)] + [(bands, 3) for bands in range(8, 65)]
    bands, rows = next((bands, rows) for bands, rows in shapes if (1 - threshold**rows) ** bands <= 0.25)
    return {"bands": bands, "rows": rows, "verify": threshold}


def _require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def _require_count(name: str, value: object, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        raise UsageError(f"{name} must be a whole number from {lowest} to {highest}; got {value!r}.")


def _require_share(name: str, value: object, lowest: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not lowest <= value <= 1:
        raise UsageError(f"{name} must be a number from {lowest} to 1; got {value!r}.")
