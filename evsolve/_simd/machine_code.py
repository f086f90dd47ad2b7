"""Keeps compiled kernels on disk.

numba's own cache watches only a kernel's own file, runs damaged files, and raises where it cannot write.
Here a kernel is compiled again if its file is missing or damaged, if no folder can be written, or if numba's
private interface has changed. Any other error is raised.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

_PACKAGE = Path(__file__).resolve().parents[1]
_SUFFIX = ".kernel"
_SEAL_BYTES = sha256().digest_size
_ONLY_OWNER_WRITES = 0o644
_OTHERS_WRITE = 0o022
_NO_LINKS_OR_WAITING = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
# What a call of numba's private interface raises if it was moved, renamed or given other arguments.
_CHANGED_NUMBA = (ImportError, AttributeError, TypeError)


def _short_hash(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


def source_stamp() -> str:
    """Return a hash of the package's source files. Contents count, since installers reset the dates."""
    digest = sha256()
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py")):
            path = os.path.join(folder, name)
            with suppress(OSError), open(path, "rb", buffering=0) as source:
                digest.update(os.fsencode(path.removeprefix(str(_PACKAGE))) + source.readall())
    return digest.hexdigest()[:16]


_IMPORTED_STAMP = source_stamp()


def folders() -> list[Path]:
    """Return where to look for kernels and to write them, in order.

    None is a temporary folder, since others could plant code there.
    """
    installation = f"evsolve-{_short_hash(str(_PACKAGE))}"
    chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    if chosen:
        return [Path(chosen, installation)]

    beside_package = _PACKAGE / "__pycache__"
    variable = "LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME"
    user_cache = os.environ.get(variable) or os.path.expanduser("~/.cache")
    personal = Path(user_cache, "evsolve", installation)
    if not personal.is_absolute():  # the user has no home
        return [beside_package]
    return [beside_package, personal]


def _read_trusted(path: Path) -> bytes:
    """Return a file's bytes, or none if someone can write to it who could not already change our code."""
    package = _PACKAGE.stat()
    trusted_owners = {0, package.st_uid}
    if hasattr(os, "geteuid"):
        trusted_owners.add(os.geteuid())
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_LINKS_OR_WAITING)) as file:
        status = os.fstat(file.fileno())
        more_writers = status.st_mode & _OTHERS_WRITE & ~package.st_mode
        if status.st_uid not in trusted_owners or more_writers:
            return b""
        return file.read()


def _write(path: Path, content: bytes) -> None:
    """Write a kernel's file, and delete those of older sources.

    No temporary file is needed, since a reader takes half a file for a damaged one.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for other in path.parent.glob(f"*{_SUFFIX}"):
        if other == path or not other.name.startswith(_IMPORTED_STAMP):
            with suppress(OSError):
                other.unlink()
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, _ONLY_OWNER_WRITES)) as file:
            file.write(content)
    except OSError:
        path.unlink(missing_ok=True)
        raise


class KernelFiles:
    """Replaces a numba dispatcher's cache by one sealed file for each signature, with no index to corrupt.

    A file is its seal, a checksum, followed by the pickled machine code.
    """

    def __init__(self, function: Callable[..., Any], variant: object, no_cache: Any) -> None:
        self._function = function
        self._variant = variant  # the settings under which the kernel is compiled
        self._no_cache = no_cache  # numba's null cache, which answers the rest of the interface

    def __getattr__(self, name: str) -> Any:
        return getattr(self._no_cache, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the kept kernel for a signature, or None if numba must compile it."""
        try:
            from numba.core.compiler import CompileResult

            processor = context.codegen().magic_tuple()
        except _CHANGED_NUMBA:
            return None

        pickled = self._read(self._name(signature, processor))
        if pickled is None:
            return None
        try:
            context.refresh()
            return CompileResult._rebuild(context, *pickle.loads(pickled))
        except _CHANGED_NUMBA:
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Keep a compiled kernel in the first folder that can be written."""
        if self._function.__closure__:  # its code holds values of this run
            return
        if source_stamp() != _IMPORTED_STAMP:  # the files on disk are no longer what was compiled
            return
        try:
            from numba.core.serialize import dumps

            if compiled.library.has_dynamic_globals:  # its code holds addresses of this run
                return
            processor = compiled.codegen.magic_tuple()
            pickled = dumps(compiled._reduce())
        except _CHANGED_NUMBA:
            return

        name = self._name(signature, processor)
        for folder in folders():
            try:
                _write(folder / name, self._seal(name, pickled) + pickled)
            except OSError:
                continue
            return

    def _read(self, name: str) -> bytes | None:
        """Return the pickled code from the first file of this name whose seal is intact."""
        for folder in folders():
            try:
                content = _read_trusted(folder / name)
                pickled = content[_SEAL_BYTES:]
                if content[:_SEAL_BYTES] == self._seal(name, pickled):
                    return pickled
            except OSError:
                continue
        return None

    def _name(self, signature: Any, processor: Any) -> str:
        """Return a file name that differs between signatures, processors, Pythons and ways of compiling."""
        function = self._function
        place = (function.__module__, function.__qualname__, function.__code__.co_firstlineno)
        target = (processor, sys.implementation.cache_tag, self._variant)
        key = _short_hash(place, [str(argument) for argument in signature], target)
        return f"{_IMPORTED_STAMP}-{function.__name__}-{key}{_SUFFIX}"

    def _seal(self, name: str, pickled: bytes) -> bytes:
        """Return the checksum that is tested before anything is unpickled.

        It covers the libraries' versions, so a file made with others fails too, and is replaced.
        """
        libraries = (numba.__version__, llvmlite.__version__, np.__version__)
        own_source = Path(self._function.__code__.co_filename).read_bytes()  # it may lie outside the package
        return sha256(repr((name, libraries)).encode() + own_source + pickled).digest()
