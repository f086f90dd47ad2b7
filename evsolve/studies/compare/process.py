"""A child process in which solvers are timed, so that one that hangs, crashes or prints harms nothing."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "RAYON_NUM_THREADS",
    ),
    "1",
)
# Not multiprocessing: Dask's workers may not use it, and it would run a user's unguarded script again.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

# Each reply of the child is one of these tags and its content.
_ITEM = 0
_END = 1
_FAULT = 2


class Child:
    """Runs one generator at a time. After a failure it is stopped, and the next call starts another."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.prepared: Any = None  # what its caller has had it load

    @property
    def running(self) -> bool:
        return self._process is not None

    def stream(self, job: Callable[[], Iterator[Any]], patience: float | None) -> Iterator[Any]:
        """Yield the items of `job()`, which runs in the child.

        Raises TimeoutError if an item takes over `patience` seconds, and ChildProcessError if the job fails.
        """
        request = pickle.dumps(job)  # sent as bytes, so that the child can report a job that it cannot load
        if self._process is None:
            self._start()
        assert self._process is not None and self._process.stdin is not None
        with suppress(OSError):  # the reader reports a child that has died
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
        while True:
            try:
                tag, content = self._replies.get(timeout=patience)
            except Empty:
                self.stop()
                raise TimeoutError(f"stopped after {patience:g} s") from None
            if tag == _END:
                return
            if tag == _FAULT:
                self.stop()
                raise ChildProcessError(content)
            yield content

    def stop(self) -> None:
        """End the process, if one is running."""
        if self._process is not None:
            process = self._process
            self._process = None
            process.kill()
            process.wait()
            with suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
        )
        self._replies: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        Thread(target=_read, args=(self._process.stdout, self._replies), daemon=True).start()


def _read(pipe: IO[bytes], replies: SimpleQueue[tuple[int, Any]]) -> None:
    """Move the child's replies to a queue, on which the parent can wait with a timeout."""
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(pipe))
    replies.put((_FAULT, "the solver ended its process"))


def serve() -> None:
    """Run the parent's jobs, in the child, until the parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever solvers print is discarded

    def reply(tag: int, content: Any = None) -> None:
        pickle.dump((tag, content), replies)
        replies.flush()

    while True:
        request = pickle.load(sys.stdin.buffer)
        try:
            for item in pickle.loads(request)():
                reply(_ITEM, item)
        except Exception as error:
            reply(_FAULT, f"{type(error).__name__}: {error}")
        else:
            reply(_END)
