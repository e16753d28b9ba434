"""An uploaded file. Its name chooses a reader, and nothing else."""

import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import HTTPException

from tieout.model.files import PARQUET_MARK
from tieout.model.limits import UPLOAD_GROWTH
from tieout.model.wording import clipped
from tieout.sources import registry
from tieout.sources.text import compression_of

_KINDS = ("csv", "json", "parquet", "xlsx")
_SUFFIX = re.compile(r"(?i)\.[a-z]{1,7}(\.gz|\.zst)?$")
_BLOCK = 1 << 20
_PICTURE_OR_DOCUMENT = re.compile(rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-|RIFF....WEBP|II\*\0|MM\0\*|\0...ftyp")
_LONGEST_NAME = 200


def label_of(name: str | None) -> str:
    """What messages and the ledger call an upload."""
    return clipped(name or "upload", _LONGEST_NAME)


def save(stream: BinaryIO, name: str | None, folder: Path, limit_mb: int) -> Path:
    """Store an upload in a folder, unless it is no table file or unpacks to too much."""
    suffix = found[0].lower() if (found := _SUFFIX.search(name or "")) else ".csv"
    path = folder / f"upload{suffix}"
    start = stream.read(16)
    stream.seek(0)
    is_known = registry.knows_suffix(path.name) or start.startswith(PARQUET_MARK)
    if not is_known or registry.by_suffix(path.name) not in _KINDS or _PICTURE_OR_DOCUMENT.match(start):
        if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
            raise HTTPException(415, f"{label_of(name)} cannot be read as it is; save it as .xlsx, and upload that")
        kinds = ".csv, .tsv, .xlsx, .json, .jsonl or .parquet"
        raise HTTPException(415, f"{label_of(name)} is not a table file; upload a {kinds} file")
    if registry.by_suffix(path.name) == "parquet" and not start.startswith(PARQUET_MARK[:3]):
        raise HTTPException(422, f"{label_of(name)} is not a Parquet file, though its name says so")
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, _BLOCK)
    if _unpacks_beyond(path, UPLOAD_GROWTH * limit_mb * _BLOCK):
        raise HTTPException(413, f"the file unpacks to more than the limit of {UPLOAD_GROWTH * limit_mb:,} MB")
    return path


def _unpacks_beyond(path: Path, limit: int) -> bool:
    with (
        path.open("rb") as file,
        suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile),
    ):  # the reader says why
        if file.peek().startswith(PARQUET_MARK):
            footer = pq.read_metadata(file)
            # A repeated value takes next to no room in the file, so each cell counts as a byte at least.
            size = sum(footer.row_group(number).total_byte_size for number in range(footer.num_row_groups))
            return bool(max(size, footer.num_rows * footer.num_columns) > limit)
        if compression := compression_of(file.peek()):
            stream = pa.CompressedInputStream(file, compression)
            return all(stream.read(_BLOCK) for _ in range(limit // _BLOCK + 1))
        with zipfile.ZipFile(file) as book:
            return sum(part.file_size for part in book.infolist()) > limit
    return False
