"""The rule: what makes two documents match. A corpus stores it and never changes it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import msgspec

from puffer_core.errors import UsageError
from puffer_core.signatures import BYTE_BITS, MAX_PLANES, SIMHASH_BITS, Layout, Texts, band_keys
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
# The default signature. More hashes tell close similarities apart far better than more bits of each do.
SHARP_HASHES = 512
SHARP_BITS = 3
_FEW_HASHES = 256  # up to so many keep a whole byte each

# A whole byte of each hash, and chains: as in other tools, and in every corpus of format 1.
_CLASSIC = {"bits": BYTE_BITS, "chains": True}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "puffer": {"verify": None},
    "fineweb": {"shingle": "word", "bands": 14, "rows": 8, "verify": None},
    "nemo": {"shingle_size": 24, "bands": 20, "rows": 13, "verify": None},
    "sedd": {"shingle_size": 5, "bands": 16, "rows": 8, "bucket_limit": None, **_CLASSIC},
    "bpe": {
        "shingle": "token",
        "tokenizer": "openai-community/gpt2",
        "bands": 20,
        "rows": 10,
        "verify": 0.9,
        **_CLASSIC,
    },
    "simhash": {"method": "simhash"},
}

_USUAL_SHINGLE_SIZE = {"char": 20, "word": 5, "token": 3}
_DERIVED: Any = msgspec.UNSET


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """What makes two documents match. Fields that are left out are derived from those given.

    `Rule()` is 20-character shingles, 512 hashes of 3 bits, 8 bands of 8 rows, verified at 0.8, no chains.
    With `chains`, a match with a document that was itself removed counts too.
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
    bits: int = _DERIVED
    chains: bool = _DERIVED

    def __post_init__(self) -> None:
        # These fields, if left out, agree with whatever an existing corpus has. Not so with bands alone:
        # there users may compute keys from this rule, which must then be exactly the corpus's.
        optional = ("hashes", "bits", "chains") if self.verify is not None else ()
        # Not a field, so that it is never compared, hashed or stored.
        vars(self)["_left_open"] = [name for name in optional if getattr(self, name) is _DERIVED]
        _require_choice("method", self.method, get_args(Method))
        self._settle_shingles()
        if self.method == "simhash":
            self._settle_simhash()
        else:
            self._settle_minhash()
        self._settle_chains()

    def __reduce__(self) -> tuple[Callable[[], Rule], tuple[()]]:
        return partial(Rule, **self._given()), ()

    def __copy__(self) -> Rule:
        return self

    @classmethod
    def preset(cls, name: str) -> Rule:
        """The preset of this `name`, such as `fineweb`."""
        return cls.from_options(preset=name)

    @classmethod
    def from_options(
        cls, /, preset: str | None = None, threshold: float | None = None, **fields: Any
    ) -> Rule:
        """A `preset`, changed by a similarity `threshold` and by single `fields`."""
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

    @classmethod
    def from_format_1(cls, fields: Mapping[str, Any]) -> Rule:
        """A rule as format 1 stored it, without `bits` and `chains`. Today's defaults would misread it."""
        implied = {"chains": True} if fields.get("method") == "simhash" else _CLASSIC
        return msgspec.convert({**implied, **fields}, cls)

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
        return math.ceil(round(float(self.agreement(self.verify or 0)), 9))

    @property
    def layout(self) -> Layout:
        """What a kernel needs to know to compare two signatures."""
        return Layout.of(self.hashes, self.bits)

    @property
    def signature_bytes(self) -> int:
        return self.layout.size if self.verifies else 0

    def similarity(self, agreement: Any) -> Any:
        """The estimate of similarity from a number of agreeing positions, or an array of them."""
        return (agreement - self._by_chance) / (self.hashes - self._by_chance)

    def agreement(self, similarity: Any) -> Any:
        """The inverse of `similarity`, not rounded."""
        return self._by_chance + similarity * (self.hashes - self._by_chance)

    def match_chance(self, similarity: float) -> float:
        """The chance that two documents match, from their Jaccard `similarity`, or cosine for SimHash."""
        _require_share("similarity", similarity, 0)
        return (simhash_chance if self.method == "simhash" else minhash_chance)(self, similarity)

    def differences(self, other: Rule) -> list[str]:
        """One line for each field that differs, this rule's value first.

        Where either rule was made without `hashes`, `bits` or `chains`, that field agrees with any value.
        """
        ours, theirs = self._given(), other._given()
        return [
            f"{name}: {value}, not {theirs[name]}"
            for name, value in ours.items()
            if value != theirs.get(name, value)
        ]

    def describe(self) -> str:
        """The rule in one line of words."""
        unit = "character" if self.shingle == "char" else self.shingle
        shingles = f"{self.shingle_size}-{unit} shingles" + (f" ({self.tokenizer})" if self.tokenizer else "")
        chains = ", with chains" if self.chains and self.verifies else ""
        if self.method == "simhash":
            return f"SimHash of {shingles}, {self.hashes} bits, within distance {self.distance}{chains}"
        hashes = (
            f"{self.hashes} hashes" if self.bits == BYTE_BITS else f"{self.hashes} {self.bits}-bit hashes"
        )
        check = f"verified at {self.verify:g}" if self.verify else "bands alone"
        return f"MinHash of {shingles}, {hashes}, {self.bands} bands of {self.rows}, {check}{chains}"

    def tokenizer_json(self) -> str | None:
        return None if self.tokenizer is None else fetch_tokenizer_json(self.tokenizer)

    def band_keys(self, texts: Texts) -> NDArray[np.uint64]:
        """(documents, bands) keys of `texts`, computed on the calling thread. A blank text gets zeros."""
        return band_keys(self, texts, self.tokenizer_json())

    @property
    def _by_chance(self) -> float:
        """The positions in which unrelated texts agree. Whole bytes and SimHash are taken at face value."""
        return 0 if self.bits == BYTE_BITS or self.method == "simhash" else self.hashes / (1 << self.bits)

    def _given(self) -> dict[str, Any]:
        left_open = vars(self).get("_left_open", ())
        return {name: getattr(self, name) for name in self.__struct_fields__ if name not in left_open}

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
        self._settle_signature(banded)
        if self.bucket_limit is not None:
            _require_count("bucket_limit", self.bucket_limit, 1, 2**31 - 1)
        if self.verify is None:
            self._set("bucket_limit", None)
        else:
            _require_share("verify", self.verify, 0.01)
            self._set("verify", float(self.verify))

    def _settle_signature(self, banded: int) -> None:
        if not self.verifies:
            self._default(hashes=banded, bits=BYTE_BITS)
        self._default(hashes=max(128 if self.bits == BYTE_BITS else SHARP_HASHES, banded))
        _require_count(f"hashes, for {self.bands} bands of {self.rows},", self.hashes, banded, MAX_HASHES)
        self._default(bits=BYTE_BITS if self.hashes <= _FEW_HASHES else SHARP_BITS)
        if type(self.bits) is not int or self.bits not in (*range(1, MAX_PLANES + 1), BYTE_BITS):
            raise UsageError(f"bits must be from 1 to {MAX_PLANES}, or {BYTE_BITS}; got {self.bits!r}.")
        if not self.verifies and self.bits != BYTE_BITS:
            raise UsageError("A rule of bands alone stores no signature: leave bits out.")

    def _settle_chains(self) -> None:
        self._default(chains=not self.verifies)
        if not isinstance(self.chains, bool):
            raise UsageError(f"chains must be true or false; got {self.chains!r}.")
        if not self.chains and not self.verifies:
            raise UsageError("A rule of bands alone always has chains: leave chains out, or set verify.")

    def _settle_simhash(self) -> None:
        distance = 3 if self.distance is None else self.distance
        _require_count("distance", distance, 0, MAX_DISTANCE)
        implied = {
            "distance": distance,
            "hashes": SIMHASH_BITS,
            "bits": 1,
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
    """The fewest, then longest, bands in which three in four pairs at the threshold share a key."""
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
