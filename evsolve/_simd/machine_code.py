"""Keeps compiled kernels on disk. Whatever goes wrong here, the kernel is compiled again.

numba's own cache watches only a kernel's own file, runs damaged files, and raises where it cannot write.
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


def _short_hash(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


def source_stamp() -> str:
    """Changes with any source file of the package. Contents count, since installers reset the dates."""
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
    """Where to look and to write, in order. Never a temporary folder: others could plant code there."""
    installation = f"evsolve-{_short_hash(str(_PACKAGE))}"
    if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        return [Path(chosen, installation)]
    home = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME")
    personal = Path(home or os.path.expanduser("~/.cache"), "evsolve", installation)
    beside = _PACKAGE / "__pycache__"
    return [beside, personal] if personal.is_absolute() else [beside]


def _read_trusted(path: Path) -> bytes:
    """The file's bytes, or none if someone can write to it who could not already change our code."""
    package = _PACKAGE.stat()
    owners = {0, package.st_uid, os.geteuid() if hasattr(os, "geteuid") else 0}
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_LINKS_OR_WAITING)) as file:
        status = os.fstat(file.fileno())
        more_writers = status.st_mode & _OTHERS_WRITE & ~package.st_mode
        return file.read() if status.st_uid in owners and not more_writers else b""


def _write(path: Path, content: bytes) -> None:
    """Write in place, since a reader takes half a file for a damaged one; drop older sources' files."""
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
    """Stands in for a dispatcher's cache: one sealed file for each signature, and no index to corrupt."""

    def __init__(self, function: Callable[..., Any], variant: object, no_cache: Any) -> None:
        self._function, self._variant, self._no_cache = function, variant, no_cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._no_cache, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in folders():
            with suppress(Exception):  # also numba's private calls, should a new release change them
                from numba.core.compiler import CompileResult

                name = self._name(signature, context.codegen())
                content = _read_trusted(folder / name)
                seal, pickled = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
                if seal == self._seal(name, pickled):
                    context.refresh()
                    return CompileResult._rebuild(context, *pickle.loads(pickled))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for folder in folders():
            with suppress(Exception):
                from numba.core.serialize import dumps

                holds_run_time_values = self._function.__closure__ or compiled.library.has_dynamic_globals
                if not holds_run_time_values and source_stamp() == _IMPORTED_STAMP:
                    name, pickled = self._name(signature, compiled.codegen), dumps(compiled._reduce())
                    _write(folder / name, self._seal(name, pickled) + pickled)
                return

    def _name(self, signature: Any, codegen: Any) -> str:
        """What may lie side by side: signatures, processors, Pythons and ways of compiling."""
        function = self._function
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        target = codegen.magic_tuple(), sys.implementation.cache_tag, self._variant
        key = _short_hash(place, [str(argument) for argument in signature], target)
        return f"{_IMPORTED_STAMP}-{function.__name__}-{key}{_SUFFIX}"

    def _seal(self, name: str, pickled: bytes) -> bytes:
        """Checked before anything is unpickled. A file from other libraries fails too, and is replaced."""
        libraries = numba.__version__, llvmlite.__version__, np.__version__
        own_source = Path(self._function.__code__.co_filename).read_bytes()  # it may lie outside the package
        return sha256(repr((name, libraries)).encode() + own_source + pickled).digest()
