"""A cache of named arrays, under keys that are hashes of the inputs that produced them.

Equal inputs give equal keys, so an interrupted run resumes, config variants share intermediate
results, and no entry needs invalidation.
"""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from safetensors import numpy as safetensors

from ftsite.errors import UserError

# Increment when a code change alters the layout or the values of any cache entry. It is
# independent of the model file's FORMAT_VERSION.
CACHE_VERSION = 3

Arrays = dict[str, NDArray]


class Store(Protocol):
    def has(self, key: str) -> bool: ...

    def get(self, key: str) -> Arrays: ...

    def put(self, key: str, arrays: Arrays) -> None: ...


def make_stable_key(name: str, *inputs: object) -> str:
    """Return "`name`/hash of `inputs`". Each input must have a deterministic, untruncated repr.

    The result is the same in every release, so a model file may depend on it.
    """
    return f"{name}/{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}"


def make_cache_key(name: str, *inputs: object) -> str:
    """Return the store key of the result `name` computed from `inputs` at `CACHE_VERSION`."""
    return make_stable_key(name, CACHE_VERSION, *inputs)


def serialize_arrays(arrays: Arrays, metadata: dict[str, str] | None = None) -> bytes:
    """Return `arrays` in safetensors format."""
    # safetensors writes the raw buffer and ignores strides, so a strided view must be copied.
    contiguous_arrays = {
        name: array if array.flags.c_contiguous else array.copy() for name, array in arrays.items()
    }
    return safetensors.save(contiguous_arrays, metadata)


def deserialize_arrays(data: bytes) -> Arrays:
    return safetensors.load(data)


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return `arrays` with each name changed to "`prefix`.name"."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def select_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays named "`prefix`.name", by name: the inverse of `add_prefix`."""
    dotted_prefix = f"{prefix}."
    return {
        name.removeprefix(dotted_prefix): array
        for name, array in arrays.items()
        if name.startswith(dotted_prefix)
    }


def validate_prefixes(weights: Arrays, expected_prefixes: Iterable[str]) -> None:
    """Raise `UserError` if a key of a model's `weights` has another prefix.

    Several components are optional, so one stored under another prefix would be skipped silently.
    """
    expected = sorted(expected_prefixes)
    if unknown := sorted({key.partition(".")[0] for key in weights}.difference(expected)):
        raise UserError(
            f"Cannot load the model: its weights have the unknown prefixes {unknown}, "
            f"expected only {expected}."
        )


def concatenate_arrays(tables: Sequence[Arrays]) -> Arrays:
    """Return the equally named arrays of `tables`, concatenated along axis 0."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def export_fields(instance: object, key_by_field: Mapping[str, str]) -> Arrays:
    """Return the fields of `instance` by stored key, so that renaming a field changes no file."""
    return {key: getattr(instance, field) for field, key in key_by_field.items()}


def import_fields(arrays: Arrays, key_by_field: Mapping[str, str]) -> Arrays:
    """Return stored `arrays` by field name: the inverse of `export_fields`."""
    return {field: arrays[key] for field, key in key_by_field.items()}


class FolderStore:
    """A `Store` with one safetensors file per key under `directory`. Writes are atomic."""

    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory)

    def has(self, key: str) -> bool:
        return (self.directory / key).exists()

    def get(self, key: str) -> Arrays:
        return safetensors.load_file(self.directory / key)

    def put(self, key: str, arrays: Arrays) -> None:
        path = self.directory / key
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as temporary_file:
            temporary_file.write(serialize_arrays(arrays))
        Path(temporary_file.name).replace(path)
