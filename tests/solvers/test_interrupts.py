"""Ctrl-C stops the native solvers, and their text stays off standard output."""

import signal
import subprocess
import sys
import threading

import cvxpy as cp
import pytest

from evsolve.programs.native import call_native
from evsolve.programs.running import solve
from evsolve.solvers.registry import registered

# Each trial sends its own process one SIGINT, at another moment of an endless run of solves. A run that
# goes on for many solves after the signal has lost it.
PROGRAM = """
import os, signal, sys, threading, time
import numpy as np
from evsolve.solvers.registry import find_backends
from tests.samples import fit, sample

signal.signal(signal.SIGINT, signal.default_int_handler)
model, rng = fit(*sample(0, rows=60)).model_.fit, np.random.default_rng(0)
x, log_u, violation = model.likelihood.design[0], np.log([0.01, 0.5, 0.49]), rng.normal(size=(2, 500))

def send(delay, sent):
    time.sleep(delay)
    os.kill(os.getpid(), signal.SIGINT)
    sent.set()

for name in sys.argv[1:]:
    if name == "osqp":
        backend, problem = find_backends(name).normal(False), (np.array([[1, 0], [0.9, 0.1]]), violation)
    else:
        backend, problem = find_backends(name).exact(model, False), (x, 0, log_u)
    began = time.perf_counter()
    backend.propose(*problem, 1e-9)
    span = min(time.perf_counter() - began, 0.05)
    for delay in rng.uniform(0, span, int(os.environ.get("TRIALS", 15))):
        sent, later = threading.Event(), 0
        sender = threading.Thread(target=send, args=(delay, sent))
        try:
            sender.start()
            while later < 20:
                later += sent.is_set()
                backend.propose(*problem, 1e-9)
            sys.exit(f"{name} lost the signal")
        except KeyboardInterrupt:
            sent.wait()
    assert backend.propose(*problem, 1e-7).claim.name == "SOLVED"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a signal during a solver's set-up may be lost")
@pytest.mark.slow
def test_every_interrupt_arrives_and_nothing_is_printed(request):
    names = [name for name in ("ecos", "scs", "osqp") if name in registered()]
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM, *names], cwd=request.config.rootpath, capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == (0, ""), run.stderr


def test_a_program_that_handles_the_signal_itself_gets_a_whole_solve():
    heard, results = [], iter(["interrupted", "solved"])
    before = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        assert call_native(lambda: next(results), lambda result: result == "interrupted") == "solved"
    finally:
        signal.signal(signal.SIGINT, before)
    assert heard == [signal.SIGINT]


@pytest.mark.parametrize(
    ("solver", "options"),
    [("OSQP", {"polishing": True}), ("SCS", {"max_iters": 1})],
)
def test_a_talkative_solve_prints_nothing(capfd, solver, options):
    point = cp.Variable(2)
    solve(cp.Problem(cp.Minimize(cp.sum_squares(point - 1)), [point <= 5]), solver, options)
    assert capfd.readouterr().out == ""


def test_other_threads_still_print_during_a_solve(capsys):
    def noisy():
        print("the solver's")
        other = threading.Thread(target=print, args=["the user's"])
        other.start()
        other.join()

    call_native(noisy, bool)
    assert capsys.readouterr().out == "the user's\n"
