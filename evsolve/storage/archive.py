"""The container of a saved model: an uncompressed zip file of one JSON document and some NumPy arrays."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from evsolve._util.files import atomic_path
from evsolve.errors import InputError

SUFFIX = ".evsolve"
VERSION = 3
_DOCUMENT = "evsolve.json"
_FIRST_NAME = 30  # where a zip file has the name of its first member


class NewerFormatError(InputError):
    """The file is sound, but a later release wrote it."""


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Tell a saved model by its suffix or first bytes, so that a truncated one is not taken for a table."""
    if Path(path).suffix.lower() == SUFFIX:
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(_FIRST_NAME + len(_DOCUMENT))
    return head.startswith(b"PK") and head[_FIRST_NAME:] == _DOCUMENT.encode()


def write_archive(
    path: str | os.PathLike[str], document: dict[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write the document, stamped with today's format, and the arrays. The file is replaced atomically."""
    text = json.dumps({"version": VERSION} | document)
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.ascontiguousarray(array), version=(1, 0), allow_pickle=False)


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return a file's document and its arrays by name.

    No more bytes are taken in than the file has, whatever sizes its headers claim.
    """
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        claimed = sum(max(member.file_size, member.compress_size) for member in members)
        if claimed > os.path.getsize(path):
            raise ValueError("its contents would be larger than the file")
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("its contents are compressed")
        document = json.loads(archive.read(_DOCUMENT))
        if document["version"] > VERSION:
            raise NewerFormatError(
                f"{os.fspath(path)!r} has model format {document['version']}, and this evsolve reads "
                f"up to format {VERSION}; upgrade evsolve."
            )
        names = [member.filename for member in members if member.filename.endswith(".npy")]
        return document, {name.removesuffix(".npy"): _read_array(archive, name) for name in names}


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Read one array. `np.load` would allocate the shape that the header claims before reading any data."""
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, by_column, dtype = npy.read_array_header_1_0(member)
        values = np.frombuffer(member.read(), dtype).reshape(shape, order="F" if by_column else "C")
    native_dtype = dtype.newbyteorder("=")
    return values.astype(native_dtype, order="C")
