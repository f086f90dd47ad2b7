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
_NUDGE_SECONDS = 0.02  # between signals to a library that has not stopped yet
_POLL_SECONDS = 2e-5
_POLLS = 2000  # long enough for a thread to get its turn on a busy machine
_ONE_AT_A_TIME = threading.RLock()  # each library keeps the handler that it replaced in a global variable


def call_native(solve: Callable[[], T], interrupted: Callable[[T], bool], may_forget: bool = True) -> T:
    """Return the result of `solve`, passing on to Python any Ctrl-C that comes meanwhile.

    `interrupted` says whether the library got the signal while it computed a result. If it `may_forget` one,
    the solve runs in another thread while this one watches for the signal.
    """
    while True:
        with _ONE_AT_A_TIME:
            if may_forget and _can_watch():
                outcome, heard = _solve_watched(solve)
                if not heard:
                    result = outcome.result()
                    heard = interrupted(result)
            else:
                result = _solve_silently(solve)
                heard = interrupted(result)
        if not heard:
            return result
        signal.raise_signal(signal.SIGINT)  # if the program's handler lets this pass, solve again


def _can_watch() -> bool:
    """Return whether this thread can wait for SIGINT, and restore Python's handler afterwards."""
    return (
        sys.platform == "linux"
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is not None
    )


def _solve_watched(solve: Callable[[], T]) -> tuple[Future[T], bool]:
    """Solve in another thread while this one waits for SIGINT, which Linux then gives to no handler.

    Return the outcome, and whether the signal came.
    """
    awaited = {signal.SIGINT, signal.SIGURG}  # the second, harmless anywhere, says that the solve is over
    watcher = threading.get_ident()
    watcher_native_id = threading.get_native_id()
    gate = threading.Event()  # holds the worker back until the watcher has blocked the signals
    outcome: Future[T] = Future()
    heard: list[int] = []

    def work() -> None:
        gate.wait()
        _until_waiting(watcher_native_id)
        try:
            outcome.set_result(_solve_silently(solve))
        except BaseException as error:  # raised again in the watcher's thread
            outcome.set_exception(error)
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
    """Sleep until a thread that blocks SIGINT is inside `sigwaitinfo`, which Linux shows by unblocking it.

    Any sooner, the signal could go to another thread, and so to the library's handler.
    """
    status = Path(f"/proc/self/task/{thread}/status")
    sigint_bit = 1 << (signal.SIGINT - 1)
    with suppress(OSError, IndexError):  # a sandbox may not tell
        for _ in range(_POLLS):
            after_label = status.read_bytes().partition(b"SigBlk:")[2]
            blocked_signals = int(after_label.split()[0], 16)
            if not blocked_signals & sigint_bit:
                return
            time.sleep(_POLL_SECONDS)


def _stop(worker: threading.Thread, outcome: Future[Any]) -> None:
    """Signal the library until it returns, since it may forget any one signal."""
    while worker.is_alive():
        if not outcome.done():
            signal.raise_signal(signal.SIGINT)
        worker.join(_NUDGE_SECONDS)


def _solve_silently(solve: Callable[[], T]) -> T:
    """Return the result of `solve`, dropping what it prints."""
    with redirect_stdout(_OtherThreadsOnly(sys.stdout)):  # type: ignore[type-var]
        return solve()


class _OtherThreadsOnly:
    """A stream that drops what the thread that made it writes."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._silenced = threading.get_ident()

    def write(self, text: str) -> int:
        if threading.get_ident() == self._silenced:
            return len(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
