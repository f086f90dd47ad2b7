"""Call ECOS, SCS or OSQP so that Ctrl-C reaches Python, and their text does not reach standard output.

While they run, these libraries replace Python's handler of SIGINT. They report a signal that comes in the
middle of their iterations, and forget one that comes during their set-up or their last steps.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
_NUDGE_SECONDS = 0.02
_POLL_SECONDS, _POLLS = 2e-5, 2000  # long enough for a thread to get its turn on a busy machine
_ONE_AT_A_TIME = threading.RLock()  # each library keeps the handler that it replaced in a global variable


def call_native(solve: Callable[[], T], interrupted: Callable[[T], bool]) -> T:
    """The result of `solve`. `interrupted` says whether a result reports that Ctrl-C cut it short."""
    while True:
        with _ONE_AT_A_TIME:
            outcome, heard = _watched(solve) if _can_watch() else (_outcome(solve, Future()), False)
        if not heard and not interrupted(outcome.result()):
            return outcome.result()
        signal.raise_signal(signal.SIGINT)  # if the program's handler lets this pass, solve again


def _can_watch() -> bool:
    return (
        sys.platform == "linux"
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is not None
    )


def _watched(solve: Callable[[], T]) -> tuple[Future[T], bool]:
    """Solve in another thread while this one waits for SIGINT, which Linux then gives to no handler."""
    awaited = {signal.SIGINT, signal.SIGURG}  # the second, harmless anywhere, says that the solve is over
    watcher, native_id, gate = threading.get_ident(), threading.get_native_id(), threading.Event()
    outcome: Future[T] = Future()
    heard: list[int] = []

    def work() -> None:
        gate.wait()
        _until_waiting(native_id)
        _outcome(solve, outcome)
        signal.pthread_kill(watcher, signal.SIGURG)

    worker = threading.Thread(target=work, daemon=True)
    handler = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        worker.start()
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        gate.set()
        while not (heard or outcome.done()):
            if signal.sigwaitinfo(awaited).si_signo == signal.SIGINT:
                heard.append(signal.SIGINT)
    finally:
        gate.set()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _stop(worker, outcome)
        del worker  # freeing it runs a callback, in which Python would swallow a KeyboardInterrupt
        signal.signal(signal.SIGINT, handler)
    return outcome, bool(heard)


def _until_waiting(thread: int) -> None:
    """Until a thread that blocks SIGINT is inside `sigwaitinfo`, which Linux shows by unblocking it.

    Any sooner, the signal could go to another thread, and so to the library's handler.
    """
    status = Path(f"/proc/self/task/{thread}/status")
    with suppress(OSError, IndexError):  # a sandbox may not tell
        for _ in range(_POLLS):
            blocked = int(status.read_bytes().partition(b"SigBlk:")[2].split()[0], 16)
            if not blocked & 1 << (signal.SIGINT - 1):
                return
            time.sleep(_POLL_SECONDS)


def _stop(worker: threading.Thread, outcome: Future[Any]) -> None:
    """Signal the library until it returns, since it may forget any one signal."""
    while worker.is_alive():
        if not outcome.done():
            signal.raise_signal(signal.SIGINT)
        worker.join(_NUDGE_SECONDS)


def _outcome(solve: Callable[[], T], outcome: Future[T]) -> Future[T]:
    try:
        with redirect_stdout(_OtherThreadsOnly(sys.stdout)):  # type: ignore[type-var]
            result = solve()
    except BaseException as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(result)
    return outcome


class _OtherThreadsOnly:
    """A stream that drops what the thread that made it writes."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._silenced = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._silenced else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
