"""From a text file as it was saved to a plain UTF-8 file that can be read more than once."""

import codecs
import io
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from tieout.engine import Engine, failure
from tieout.model import limits
from tieout.model.errors import TieoutError
from tieout.sources.table import Spec

_BLOCK = 1 << 20
_PACKED = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_CANDIDATES = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def as_utf8(spec: Spec, engine: Engine) -> Path:
    """The file itself where it will do, else a copy. It may begin with a byte-order mark."""
    return recoded(unpacked(spec, engine), spec, engine)


def starts_in_ascii(path: Path) -> bool:
    with path.open("rb") as file:
        return _is_ascii(file.read(_BLOCK))


def _is_ascii(block: bytes) -> bool:
    return block.isascii() and b"\0" not in block[:4]  # UTF-16 has ASCII's bytes, and zeros between them


def unpacked(spec: Spec, engine: Engine) -> Path:
    path = spec.existing_file()
    if path.is_file():
        engine.watch(path)
    else:  # a pipe, which gives its bytes only once
        with path.open("rb") as pipe:
            path = _copied(iter(partial(pipe.read, _BLOCK), b""), engine)
    # The first bytes tell, not the name: a pipe has none, and a download can be unpacked and keep its own.
    with path.open("rb") as saved:
        if not (compression := compression_of(saved.peek())):
            return path
        return _copied(_unpacking(saved, compression, spec.label), engine)


def _unpacking(saved: io.BufferedReader, compression: str, label: str) -> Iterator[bytes]:
    import pyarrow as pa

    stream, size = pa.CompressedInputStream(saved, compression), 0
    try:
        while block := stream.read(_BLOCK):
            limits.check_growth(label, saved.tell(), size := size + len(block))
            yield block
    except OSError as error:
        if error.errno:
            raise
        raise failure(f"cannot read {label}: its {compression} data is cut off or damaged", error) from error


def compression_of(first_bytes: bytes) -> str | None:
    return next((name for mark, name in _PACKED.items() if first_bytes.startswith(mark)), None)


def recoded(path: Path, spec: Spec, engine: Engine) -> Path:
    try:
        encoding = codecs.lookup(spec.spelling.encoding or _encoding(path)).name
        "a".encode(encoding)  # some codecs, such as hex, are not for text
    except (LookupError, UnicodeError) as error:
        raise TieoutError(f"unknown encoding '{spec.spelling.encoding}'") from error
    if encoding in ("utf-8", "utf-8-sig", "ascii"):
        return path
    copy = engine.scratch(".txt")
    try:
        with path.open(encoding=encoding, newline="") as text, copy.open("w", encoding="utf-8", newline="") as out:
            shutil.copyfileobj(text, out, _BLOCK)
    except UnicodeError as error:
        raise undecodable(spec.label, path, encoding) from error
    return copy


def undecodable(label: str, path: Path, encoding: str = "utf-8") -> TieoutError:
    with path.open(encoding=encoding, errors="replace") as text:
        line = next((number for number, line in enumerate(text, 1) if "\ufffd" in line), 1)
    return TieoutError(f"{label}, line {line}: this is not {encoding} text; name its encoding with --encoding")


def _copied(blocks: Iterable[bytes], engine: Engine) -> Path:
    with (copy := engine.scratch(".txt")).open("wb") as out:
        out.writelines(blocks)
    return copy


def _encoding(path: Path) -> str:
    """Judged where the file first departs from ASCII, however late that is."""
    with path.open("rb") as file:
        block = file.read(_BLOCK)
        while _is_ascii(block):
            if not (block := file.read(_BLOCK)):
                return "utf-8"
        start = file.tell() - len(block)
        file.seek(start)
        sample = file.read(_BLOCK + 4)
    import chardet

    return chardet.detect(sample, max_bytes=len(sample), include_encodings=_CANDIDATES)["encoding"] or "utf-8"
