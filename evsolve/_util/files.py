"""Write a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evsolve.errors import InputError

_PERMISSION_BITS = 0o777
_NEW_FILE_PERMISSIONS = 0o666  # less the user's umask


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` only if the block finishes."""
    target = Path(path).resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"Cannot write {os.fspath(path)!r}: it must name a file in a folder that exists.")
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        try:
            temporary.touch(_permissions_for(target))
        except OSError as error:
            raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror}.") from None
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _permissions_for(target: Path) -> int:
    """Return the permissions of the file that will be replaced, so that a private file stays private."""
    if target.exists():
        return target.stat().st_mode & _PERMISSION_BITS
    return _NEW_FILE_PERMISSIONS


def refuse_overwriting(out: str | os.PathLike[str] | None, *inputs: str | os.PathLike[str] | None) -> None:
    """Raise `InputError` if `out` is one of the `inputs`, so that results never replace the data."""
    if out is None or not os.path.exists(out):
        return
    existing = [path for path in inputs if path is not None and os.path.exists(path)]
    if any(os.path.samefile(out, path) for path in existing):
        raise InputError(f"{os.fspath(out)!r} is an input of this command; write to another file.")
