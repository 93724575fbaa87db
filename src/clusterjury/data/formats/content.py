"""From a file to its bytes, unpacked, and from bytes to UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import chardet

from clusterjury.data.cells import listed
from clusterjury.data.limits import MAX_UNPACKED_BYTES, check_unpacked
from clusterjury.runtime.errors import InputError

# What the user can say about a file, where it does not show.


@dataclass(frozen=True)
class FileOptions:
    sheet: str | int | None = None
    header: bool | None = None
    encoding: str | None = None


_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_PACKED = (".gz", ".bz2", ".xz", ".zip")
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"]
_ENCODINGS += ["mac-roman", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"]
_ACCENTED = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][^\s,;]*+")
_LEAD, _HEAD_START = 1.5, 0.01
"""The commonest code page starts ahead, which settles text with only signs such as £ and °."""


def suffix_of(name: str) -> str:
    """The extension that names the format: ".csv" for "Table.CSV.gz"."""
    path = Path(name.lower())
    return Path(path.stem).suffix if path.suffix in _PACKED else path.suffix


def read_bytes(path: Path | None) -> tuple[bytes, str]:
    """The unpacked content of a file or of standard input, and the extension of its format."""
    if path is None and sys.stdin.isatty():
        raise InputError("nothing is piped in. Pipe in a table, or name a file.")
    if path is not None and path.is_file():
        data = path.read_bytes()
    else:
        data = _drain(
            sys.stdin.buffer if path is None else path.open("rb"), lambda: MAX_UNPACKED_BYTES
        )
    suffix = suffix_of(path.name) if path else ""
    for magic, opener in _OPENERS.items():
        if data.startswith(magic) and (magic != b"BZh" or data[4:10] == b"1AY&SY"):
            packed = io.BytesIO(data)
            return _drain(opener(packed), packed.tell), suffix
    if data.startswith(b"PK\x03\x04"):
        return _unzip(data, suffix)
    return data, suffix


def _drain(stream: IO[bytes], packed_size: Callable[[], int]) -> bytes:
    whole = io.BytesIO()
    with stream:
        while part := stream.read(1 << 24):
            check_unpacked(whole.tell() + len(part), packed_size())
            whole.write(part)
    return whole.getvalue()


def _unzip(data: bytes, suffix: str) -> tuple[bytes, str]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_unpacked(sum(member.file_size for member in archive.infolist()), len(data))
    names = [
        name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
    ]
    if "[Content_Types].xml" in names or "mimetype" in names:
        return data, ".xlsx"
    if all(name.endswith(".npy") for name in names):
        return data, ".npz"
    if len(names) != 1:
        raise InputError(f"the archive holds {listed(names, 4)}. Unpack it and name one file.")
    return archive.read(names[0]), suffix_of(names[0]) or suffix


def as_utf8(data: bytes, encoding: str | None = None) -> bytes:
    """Text in any common encoding as UTF-8, without a byte-order mark."""
    if encoding is None and b"\0" not in data:
        with suppress(UnicodeError):  # Detecting takes as long as parsing.
            return data if data.isascii() else data.decode("utf-8-sig").encode()
    encoding = encoding or _encoding_of(data)
    try:
        if codecs.lookup(encoding).name not in ("ascii", "utf-8") or not data.isascii():
            data = data.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"it is neither a known format nor text in {encoding}. "
            "Give its encoding, or save it as CSV in UTF-8."
        ) from error
    return data.removeprefix(codecs.BOM_UTF8)


def _encoding_of(data: bytes) -> str:
    """chardet's choice, if it clearly leads every encoding that gives another text."""
    if b"\0" not in data:  # The figures of a table would drown the few words that tell.
        data = b" ".join(dict.fromkeys(word[0] for word in _ACCENTED.finditer(data)))
    scores: dict[str, tuple[float, str]] = {}
    for found in chardet.detect_all(
        data, ignore_threshold=True, max_bytes=len(data) + 1, include_encodings=_ENCODINGS
    ):
        name = codecs.lookup(found["encoding"] or "utf-8").name
        score = found["confidence"] + _HEAD_START * (name == "cp1252")
        text = data.decode(name, "replace")
        scores[text] = max(scores.get(text, (0, "")), (score, name))
    (best, name), *others = sorted(scores.values(), reverse=True)
    if others and best < _LEAD * others[0][0]:
        raise InputError(
            f"its text could be in {name} or {others[0][1]}. Give its encoding (cp1252 for "
            "Windows in Western Europe and the Americas), or save it as CSV in UTF-8."
        )
    return name


def read_text(path: Path, encoding: str | None = None) -> str:
    return as_utf8(read_bytes(path)[0], encoding).decode()
