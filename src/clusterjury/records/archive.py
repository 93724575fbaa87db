"""The model file: a zip of one JSON document and NumPy arrays. Opening one runs none of it.

A digest of the content tells an edited file from a saved one. It is no signature: a forged file is
held in check by the annotations and the `__post_init__` of each stored class.
"""

import hashlib
import io
import json
import math
import types
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from clusterjury.records.migrations import MIGRATIONS
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike, replacing
from clusterjury.runtime.stored import STORED_CLASSES, stored_class

_hints = cache(get_type_hints)


def check_fields(cls: type, content: Mapping[str, Any], allowed: Collection[str]) -> None:
    for name, value in content.items():
        if name not in allowed or not _conforms(value, _hints(cls)[name]):
            raise TypeError(f"{cls.__name__}.{name} holds the wrong kind of value")


def _conforms(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return any(_conforms(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        parts = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(parts) == len(value) and all(map(_conforms, value, parts))
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(v, arguments[1]) for v in value.values())
    if hint is float:
        return isinstance(value, int | float)
    if getattr(origin or hint, "_is_protocol", False):
        return all(hasattr(value, name) for name in vars(origin or hint) if name[0] != "_")
    if "NDArray" in repr(origin):  # A type alias in newer NumPy.
        return isinstance(value, np.ndarray)
    return hint is Any or isinstance(value, origin or hint)


FORMAT, VERSION = "clusterjury-model", max(MIGRATIONS) + 1
MAX_BYTES = 8 << 30
MAX_DOCUMENT_BYTES = 512 << 20
MAX_RATIO, _ANY_RATIO_BYTES = 200, 32 << 20
"""Models shrink up to some 30 times."""
_MAX_USES = 1000
"""Of the average record. Each level may share one, but no prediction should walk it without end."""
_DOCUMENT, _DIGEST = "model.json", "sha256"


def saved_fields(record: Any) -> list[str]:
    return [each.name for each in fields(record) if not each.metadata.get("transient")]


class _Writer:
    """Flattens records into a list, children first, so that a shared one is written once."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self._references: dict[int, dict[str, int]] = {}
        self._tags = {cls: tag for tag, cls in STORED_CLASSES.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode(item) for key, item in value.items()}}
        if id(value) not in self._references:
            self._references[id(value)] = self._add(value)
        return self._references[id(value)]

    def _add(self, value: Any) -> dict[str, int]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if type(value) not in self._tags:
            raise TypeError(f"a {type(value).__name__} cannot be stored")
        content = {name: self.encode(getattr(value, name)) for name in saved_fields(value)}
        self.records.append({"type": self._tags[type(value)], "fields": content})
        return {"record": len(self.records) - 1}


def _member(name: str) -> zipfile.ZipInfo:
    # A fixed date makes equal models equal files.
    return zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))


def _contents(record: object) -> Iterator[tuple[str, bytes, int]]:
    """Each member's name, bytes and compression."""
    writer = _Writer()
    writer.encode(record)
    document = {"format": FORMAT, "version": VERSION, "records": writer.records}
    yield _DOCUMENT, json.dumps(document, allow_nan=False).encode(), zipfile.ZIP_DEFLATED
    for index, array in enumerate(writer.arrays):
        content = io.BytesIO()
        np.lib.format.write_array(content, array, (1, 0), allow_pickle=False)
        packed = content.getvalue()
        yield (
            f"{index}.npy",
            packed,
            zipfile.ZIP_DEFLATED if _shrinks(packed) else zipfile.ZIP_STORED,
        )


def _shrinks(content: bytes) -> bool:
    """Deflating is slow where it saves little, as with most floats."""
    sample = content[: 1 << 16]
    return 2 * len(zlib.compress(sample, 1)) < len(sample)


def write(path: PathLike, record: object) -> None:
    """Save a stored record and all that it holds. An earlier file survives a failure."""
    digest = hashlib.sha256()
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content, method in _contents(record):
            archive.writestr(_member(name), content, method, 1)
            digest.update(content)
        archive.writestr(_member(_DIGEST), digest.hexdigest())


def _read_array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or not shape:
        raise ValueError("an array is not a numeric one")
    # Reshaping the bytes at hand, unlike np.load, allocates no more than the file holds.
    cells = np.frombuffer(content, dtype, offset=stream.tell())
    return cells.reshape(shape, order="F" if fortran else "C").astype(dtype.newbyteorder("="))


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("only these two methods stop at the size that a member claims")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _read_arrays(archive: zipfile.ZipFile, text: bytes) -> list[np.ndarray]:
    digest, arrays = hashlib.sha256(text), []
    for index in range(len(archive.infolist()) - 2):
        content = _unpack(archive, f"{index}.npy")
        digest.update(content)
        arrays.append(_read_array(content))
    if digest.hexdigest().encode() != _unpack(archive, _DIGEST):
        raise ValueError("it was changed after it was saved")
    return arrays


def _read_records(entries: list[dict[str, Any]], arrays: list[np.ndarray]) -> object:
    records: list[object] = []
    reach: list[int] = []  # How many records a walk from each one meets, with repeats.

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(decode(item) for item in value)
            case {"dict": dict(items)}:
                return {key: decode(item) for key, item in items.items()}
            case {"float": str(text)}:
                return float(text)
            case {"record": int(index)}:
                reach[-1] += reach[index]
                return records[index]
            case {"array": int(index)}:
                return arrays[index]
            case dict():
                raise ValueError("a value has an unknown form")
        return value

    for entry in entries:
        cls = stored_class(entry["type"])
        reach.append(1)
        content = {name: decode(value) for name, value in entry["fields"].items()}
        if reach[-1] > _MAX_USES * len(entries):
            raise ValueError("its records refer to each other too often")
        check_fields(cls, content, saved_fields(cls))
        records.append(cls(**content))
    return records[-1]


def _is_too_large(archive: zipfile.ZipFile, packed: int) -> bool:
    allowed = min(MAX_BYTES, max(_ANY_RATIO_BYTES, MAX_RATIO * packed))
    unpacked = sum(member.file_size for member in archive.infolist())
    return unpacked > allowed or archive.getinfo(_DOCUMENT).file_size > MAX_DOCUMENT_BYTES


def read(path: PathLike) -> object:
    """The record at the root of a model file."""
    try:
        file = Path(path).expanduser()
        with zipfile.ZipFile(file) as archive:
            if _is_too_large(archive, file.stat().st_size):
                raise InputError(f"{path} unpacks to more than a model may; fit the model again.")
            document = json.loads(text := _unpack(archive, _DOCUMENT))
            if document["format"] != FORMAT or not document["version"] >= 1:
                raise ValueError("it has another format")
            if document["version"] > VERSION:
                raise InputError(
                    f"{path} was saved by a newer clusterjury (format {document['version']}); "
                    "upgrade to open it."
                )
            for version in range(document["version"], VERSION):
                for migrate in MIGRATIONS[version]:
                    migrate(document["records"])
            with np.errstate(invalid="raise"):
                return _read_records(document["records"], _read_arrays(archive, text))
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Name a model.cj file.") from error
    except Exception as error:
        raise _damaged(path) from error


def _damaged(name: object) -> InputError:
    return InputError(f"{name} is damaged or is not a clusterjury model; copy or save it again.")


@contextmanager
def distrusting(is_loaded: bool = True, name: object = "The saved model") -> Iterator[None]:
    """A forged model can hold records that are each in order, but do not work together."""
    try:
        yield
    except (InputError, MemoryError, OSError, Warning):
        raise
    except Exception as error:
        if not is_loaded:
            raise
        raise _damaged(name) from error
