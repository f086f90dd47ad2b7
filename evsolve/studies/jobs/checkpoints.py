"""Finished pieces of a long job, kept on disk so that the job can resume."""

import json
import marshal
import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd

from evsolve._util.files import atomic_path
from evsolve._util.version import __version__
from evsolve.errors import InputError


@dataclass(frozen=True)
class Checkpoints:
    """One small file for each piece: a checksum, then JSON. Without a folder nothing is kept."""

    folder: Path | None
    key: str = ""

    @classmethod
    def of(cls, parent: str | os.PathLike[str] | None, *inputs: Any) -> Self:
        """Return the checkpoints, under `parent`, of the job that these inputs define in this version.

        The inputs may be tables, estimators and plain values.
        """
        if parent is None:
            return cls(None)
        parent = Path(parent)
        identity = json.dumps([__version__, inputs], default=_fingerprint)
        key = sha256(identity.encode()).hexdigest()
        folder = parent / "checkpoints" / key[:16]
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep checkpoints in {str(parent)!r}: {error.strerror}.") from None
        return cls(folder, key)

    def load(self, name: str) -> Any:
        """Return the saved value, or None where it is absent, damaged or another job's."""
        if self.folder is None or not (self.folder / name).is_file():
            return None
        checksum, _, content = (self.folder / name).read_bytes().partition(b"\n")
        if checksum != self._checksum(name, content):
            return None
        return json.loads(content)

    def save(self, name: str, value: Any) -> None:
        """Keep a value made of numbers and arrays. A file appears whole or not at all."""
        if self.folder is not None:
            content = json.dumps(value, default=np.ndarray.tolist).encode()
            with atomic_path(self.folder / name) as temporary:
                temporary.write_bytes(self._checksum(name, content) + b"\n" + content)

    def _checksum(self, name: str, content: bytes) -> bytes:
        return sha256(f"{self.key} {name} ".encode() + content).hexdigest().encode()


def _fingerprint(value: Any) -> Any:
    """Return what identifies a value that JSON cannot write itself.

    A table's fingerprint ignores how it is laid out in memory; an estimator's is that of its parameters.
    """
    if isinstance(value, pd.DataFrame):
        levels = [list(map(str, getattr(dtype, "categories", ()))) for dtype in value.dtypes]
        return [list(map(str, value)), levels, pd.util.hash_pandas_object(value, index=False).to_numpy()]
    if isinstance(value, pd.Categorical):
        return [value.tolist(), value.ordered]
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, sha256(np.ascontiguousarray(value).data).hexdigest()]
    if hasattr(value, "get_params"):
        from sklearn.frozen import FrozenEstimator

        if isinstance(value, FrozenEstimator):  # it is never fitted again, so what it has learnt counts
            return joblib.hash(value)
        return [type(value).__qualname__, value.get_params(deep=False)]
    if hasattr(value, "__code__"):  # a lambda has no name to be known by
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__qualname__, joblib.hash(marshal.dumps(value.__code__)), cells]
    return joblib.hash(value)
