"""Kernels under both compilers, and wherever their machine code can or cannot be kept."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.compiler import CompileResult

import evsolve
from evsolve._simd import jit, machine_code
from evsolve.solvers import registry

pytestmark = pytest.mark.quick

NOBODY = 65534
posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and resource limits")


@pytest.fixture
def place(monkeypatch):
    """A small stand-in for the installed package, and a home, in a folder that any user can enter."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        (root / "package" / "deep").mkdir(parents=True)
        (root / "package" / "deep" / "draws.py").write_text("COUNT = 1")
        (root / "home").mkdir()
        (root / "tiny.py").write_text("def double(x): return 2 * x")
        monkeypatch.syspath_prepend(root)
        import_module("tiny")
        monkeypatch.setattr(machine_code, "_PACKAGE", root / "package")
        monkeypatch.setattr(machine_code, "_IMPORTED_STAMP", machine_code.source_stamp())
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
        monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
        for variable in "HOME", "LOCALAPPDATA":
            monkeypatch.setenv(variable, str(root / "home"))
        yield root
        del sys.modules["tiny"]


def start(argument=21):
    """Use a tiny kernel as a new process would, and say how it was had."""
    double = jit.kernel(sys.modules["tiny"].double)
    assert double(argument) == 2 * argument
    return "loaded" if double.stats.cache_hits else "compiled"


def kept(folder):
    return sorted(folder.rglob("*.kernel"))


def python(code, folder, **environment):
    path = os.pathsep.join([str(folder), str(Path(evsolve.__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": path} | environment
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )


def test_each_signature_is_compiled_once(place):
    assert [start(), start(0.5), start(), start(0.5)] == ["compiled", "compiled", "loaded", "loaded"]
    assert len(kept(place / "package")) == 2 and not kept(place / "home")


def test_the_folder_that_numba_is_given_is_the_only_one_used(place, monkeypatch):
    start()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(place / "chosen"))
    assert [start(), start()] == ["compiled", "loaded"]
    assert len(kept(place / "chosen")) == 1


def test_a_change_to_any_source_compiles_again_and_leaves_no_old_files(place, monkeypatch):
    start(), start(0.5)
    old, source = kept(place), place / "package" / "deep" / "draws.py"
    dates = source.stat()
    source.write_text("COUNT = 2")
    os.utime(source, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    start(1j)
    assert kept(place) == old  # this process imported the old sources, and must not speak for the new

    monkeypatch.setattr(machine_code, "_IMPORTED_STAMP", machine_code.source_stamp())
    assert [start(), start()] == ["compiled", "loaded"]
    assert len(kept(place)) == 1


def test_another_numba_replaces_the_file(place, monkeypatch):
    start()
    monkeypatch.setattr(numba, "__version__", "99.0.0")
    assert start() == "compiled" and len(kept(place)) == 1


def test_closures_are_not_taken_for_each_other(place):
    def adding(amount):
        return jit.kernel(lambda x: x + amount)

    assert [adding(1)(1), adding(2)(1)] == [2, 3]


class _Fatal:
    def __reduce__(self):
        return pytest.fail, ("a damaged file was unpickled",)


def _overwrite_machine_code(content):
    at = max(content.find(b"\x7fELF"), 0) + 64
    return content[:at] + b"\xcc" * 200 + content[at + 200 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: np.random.default_rng(0).bytes(len(content)),
        lambda content: content[: machine_code._SEAL_BYTES] + pickle.dumps(_Fatal()),
        _overwrite_machine_code,
    ],
)
def test_a_damaged_file_is_never_run_and_is_mended(place, damage):
    start()
    (file,) = kept(place)
    file.write_bytes(damage(file.read_bytes()))
    assert [start(), start()] == ["compiled", "loaded"]


def test_a_sound_file_under_another_name_is_not_run(place):
    start(), start(0.5)
    first, second = kept(place)
    shutil.copy(first, second)
    assert sorted([start(), start(0.5)]) == ["compiled", "loaded"]


def _raising(fault):
    def broken(*_):
        raise fault("broken on purpose")

    return broken


@pytest.mark.parametrize("call", ["_rebuild", "_reduce"])
@pytest.mark.parametrize("fault", [ImportError, AttributeError, TypeError])
def test_a_changed_numba_only_costs_a_compilation(place, monkeypatch, call, fault):
    monkeypatch.setattr(CompileResult, call, _raising(fault))
    assert [start(), start()] == ["compiled", "compiled"]


@pytest.mark.parametrize(
    ("owner", "call", "fault"),
    [
        (CompileResult, "_rebuild", MemoryError),
        (CompileResult, "_reduce", RuntimeError),
        (machine_code, "_read_trusted", TypeError),
        (machine_code, "_write", AttributeError),
        (machine_code.KernelFiles, "_seal", ValueError),
    ],
)
def test_any_other_error_in_the_cache_is_raised(place, monkeypatch, owner, call, fault):
    monkeypatch.setattr(owner, call, _raising(fault))
    with pytest.raises(fault, match="broken on purpose"):
        start(), start()


@contextmanager
def unable_to_write(*folders):
    """Permissions do not bind root, which therefore becomes another user meanwhile."""
    user = os.geteuid()
    for folder in folders:
        folder.chmod(0o555)
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@posix
def test_a_read_only_installation_uses_its_own_files_and_then_the_home(place):
    start()
    (place / "home").chmod(0o777)
    with unable_to_write(place / "package" / "__pycache__"):
        assert [start(), start(0.5), start(0.5)] == ["loaded", "compiled", "loaded"]
    assert len(kept(place / "package")) == len(kept(place / "home")) == 1


@posix
def test_with_nowhere_to_write_nothing_is_kept(place, monkeypatch):
    start()  # numba imports parts of itself late, from where the other user may not read
    shutil.rmtree(place / "package" / "__pycache__")
    (shared := place / "shared").mkdir()
    shared.chmod(0o1777)
    monkeypatch.setattr(tempfile, "tempdir", str(shared))
    monkeypatch.setenv("TMPDIR", str(shared))
    monkeypatch.chdir(shared)
    with unable_to_write(place / "package", place / "home"):
        assert [start(), start()] == ["compiled", "compiled"]
        monkeypatch.setattr(os.path, "expanduser", str)  # as for a user without any home
        assert start() == "compiled"
    assert not kept(place) and not any(shared.iterdir())


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_strangers_file_is_not_run(place):
    start()
    os.chown(*kept(place), NOBODY, NOBODY)
    assert [start(), start()] == ["compiled", "loaded"]


@posix
def test_a_file_that_anyone_can_write_or_a_link_is_not_run(place):
    (place / "package").chmod(0o755)
    start()
    (file,) = kept(place)
    file.chmod(0o666)
    assert [start(), start()] == ["compiled", "loaded"]
    file.symlink_to(file.rename(place / "elsewhere"))
    assert [start(), start()] == ["compiled", "loaded"]


@posix
def test_a_full_disk_leaves_no_half_file(place):
    import resource

    start()
    before, limits = kept(place), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        outcomes = [start(0.5), start(0.5), start()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcomes == ["compiled", "compiled", "loaded"] and kept(place) == before


SOLVER = """
from evsolve._simd.jit import by_type, kernel, routine

@by_type
def loss(data, at): ...

@by_type
def slope(data, at): ...

@by_type
def rescale(data, factor): ...

@routine
def step(data, at):
    rescale(data, 2)
    doubled = slope(data, at)
    rescale(data, 0.5)
    return doubled / 2

@kernel
def solve(data, at):
    return loss(data, at), step(data, at)
"""
FAMILY = """
from typing import NamedTuple
from evsolve._simd.jit import inlined, routine
from solver import loss, rescale, slope

class {name}(NamedTuple):
    values: object

@loss.register({name})
@inlined
def _loss(data, at):
    return data.values[0] * at**{power}

@slope.register({name})
@routine
def _slope(data, at):
    return data.values[0] * {power} * at ** ({power} - 1)

@rescale.register({name})
@routine
def _rescale(data, factor):
    data.values[0] *= factor
"""
USE = """
import sys, numpy
from evsolve._simd import jit
jit.QUICK = {quick}
from solver import solve
for name in {names}:
    assert name.lower() not in sys.modules
    print(*solve(getattr(__import__(name.lower()), name)(numpy.ones(1)), 5.0))
print(len(solve.stats.cache_hits), "loaded;", "evsolve._simd.pipeline" in sys.modules)
"""


@pytest.mark.parametrize("quick", sorted({False, jit.QUICK}))
def test_a_kernel_is_compiled_and_kept_for_each_family_that_it_meets(tmp_path, quick):
    (tmp_path / "solver.py").write_text(SOLVER)
    (tmp_path / "square.py").write_text(FAMILY.format(name="Square", power=2))
    (tmp_path / "cube.py").write_text(FAMILY.format(name="Cube", power=3))

    def use(*names):
        done = python(USE.format(quick=quick, names=names), tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    assert use("Square") == ["25.0 10.0", f"0 loaded; {quick}"]
    assert len(kept(tmp_path)) == 1
    assert use("Cube", "Square") == ["125.0 75.0", "25.0 10.0", f"1 loaded; {quick}"]
    assert len(kept(tmp_path)) == 2


def test_families_must_be_registered_and_named_apart():
    @jit.by_type
    def loss(data): ...

    first, second = (NamedTuple("Rows", [("count", int)]) for _ in range(2))
    second.__module__ = "elsewhere"
    loss.register(first)(jit.inlined(lambda data: 1.0))
    with pytest.raises(TypeError, match="another class named Rows"):
        loss.register(second)
    with pytest.raises(numba.TypingError, match="loss"):
        jit.kernel(lambda data: loss(data))((1, 2))


def test_without_compilation_python_and_the_command_line_say_why(tmp_path):
    (tmp_path / "base.csv").write_text("x,y\n1,a\n2,b\n3,a\n4,b\n")
    code = """
from evsolve import EvidentialLogisticRegression, EvsolveError, cli
try:
    EvidentialLogisticRegression().fit([[1], [2], [3], [4]], [0, 1, 0, 1])
except EvsolveError as error:
    print(error)
raise SystemExit(cli.run(["summary", "base.csv", "--target", "y"]))
"""
    done = python(code, tmp_path, NUMBA_DISABLE_JIT="1")
    assert "unset NUMBA_DISABLE_JIT" in done.stdout and done.stdout.count("\n") == 1
    assert (done.returncode, done.stderr) == (3, f"Error: {done.stdout}")


@pytest.mark.parametrize("fault", [AttributeError, ImportError])
def test_a_lazy_import_shows_its_cause(monkeypatch, fault):
    def broken(name):
        raise fault("a library is too old")

    monkeypatch.setattr(evsolve, "import_module", broken)
    monkeypatch.setattr(registry, "import_module", broken)
    with pytest.raises(ImportError, match="a library is too old"):
        from evsolve import from_counts  # noqa: F401
    model = import_module("evsolve.estimators.logistic").EvidentialLogisticRegression(
        solver="osqp", mode="normal"
    )
    with pytest.raises(fault, match="a library is too old"):
        model.fit(np.arange(9.0)[:, None], [0, 1, 2] * 3).predict_belief([[1.0]])
    assert not hasattr(evsolve, "no_such_name")
