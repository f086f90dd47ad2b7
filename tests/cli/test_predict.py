import io
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rich.cells import cell_len

from evsolve import EvidentialLogisticRegression as Model
from evsolve.inference.predictive.predictor import Predictor
from tests import command_line

evsolve = command_line.evsolve
BASE = "predict base.csv --target y --id name"
WINE = "predict example:wine --target cultivar --features alcohol,malic_acid"
INSTANCE = Path(__file__).parents[2] / "problems" / "wine2.toml"


def many_classes(n_classes, n_rows):
    x = np.random.default_rng(0).normal(size=4 * n_classes)
    train = pd.DataFrame({"x": x, "y": [f"c{k % n_classes:02}" for k in range(len(x))]})
    train.to_csv("many.csv", index=False)
    train[:n_rows].to_csv("at.csv", index=False)
    return "predict many.csv --target y --at at.csv --mode normal --l2 1 --tol 0.05"


def test_json_has_the_known_masses(evsolve):
    document = evsolve(f"{BASE} --format json").json
    seventh = document["predictions"][6]
    assert document["classes"] == ["no", "yes"]
    assert [seventh[key] for key in ("row", "id", "best", "plug_in_unique")] == [7, "p7", "yes", True]
    assert_allclose(seventh["mass"], [0, 0.043864, 0.498525, 0.457611], atol=1e-5)
    assert_allclose(seventh["plausibility"], [0.501475, 0.956136], atol=1e-5)
    assert document["solver_counts"]["newton"] > 0


def test_the_table_and_csv_show_the_same(evsolve):
    assert evsolve(BASE).out.splitlines()[7].split() == "p7 yes [0.044, 0.501] [0.499, 0.956] 0.458".split()  # noqa: SIM905
    assert evsolve(f"{BASE} --out result.csv").out == ""
    frame = pd.read_csv("result.csv", dtype=str)
    assert_array_equal(
        frame.filter(like="mass_").map(float),
        np.array(evsolve(f"{BASE} --format json").column("mass"))[:, 1:],
    )


def test_an_instance_brings_its_rows(evsolve):
    masses = evsolve("predict --format json", INSTANCE).column("mass")
    assert len(masses) == 3
    Path("at.csv").write_text("malic_acid,alcohol\n1.6,12.85\n")
    assert evsolve(f"{WINE} --at at.csv --format json").column("mass") == masses[:1]


def test_decisions(evsolve):
    result = evsolve(f"{BASE} --rule pessimistic --reject-cost 0.6 --format json")
    best = np.max(result.column("belief"), axis=1)
    assert [choice is None for choice in result.column("decision")] == (best < 0.4).tolist()
    assert f"rejects {(best < 0.4).sum()} of 8 rows" in result.err
    assert "(reject)" in evsolve(f"{BASE} --reject-cost 0.3").out
    kept = evsolve(f"{BASE} --rule interval-dominance --format json").column("decision")
    assert (kept[0], kept[6], kept[7]) == (["no"], ["no", "yes"], ["yes"])


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("0", "1")])
@pytest.mark.parametrize("corner", ["", "true"])
def test_losses_are_matched_by_label(evsolve, no, yes, corner):
    Path("base.csv").write_text(Path("base.csv").read_text().replace("no", no).replace("yes", yes))
    Path("loss.csv").write_text(f"{corner},{yes},{no}\n{yes},0,5\n{no},1,0\n")
    result = evsolve(f"{BASE} --loss loss.csv --format json")
    expected = np.array(result.column("plug_in")) @ [[0, 1], [5, 0]]
    assert_allclose(result.column("expected_loss"), expected.min(axis=1))
    Path("loss.csv").write_text(f"{corner},{yes},{no}\n{yes},0,5\n{no},1,\n")
    evsolve(f"{BASE} --loss loss.csv").assert_refused("loss")


def test_separation_and_open_rows_are_noted(evsolve):
    Path("t.csv").write_text("x,y\n1,0\n2,0\n3,0\n4,1\n5,1\n6,1\n")
    Path("at.csv").write_text("x\n3.5\n")
    result = evsolve("predict t.csv --target y --at at.csv")
    assert "separated" in result.err and "1 of 1 row undecided" in result.err
    assert result.out.splitlines()[1].split()[1] == "0*"


def test_users_text_stays_text(evsolve):
    text = (
        Path("base.csv")
        .read_text()
        .replace("yes", "=1+1")
        .replace("no", "\x1b[31m")
        .replace("p7", '"@a,""b"')
    )
    Path("base.csv").write_text(text)
    assert "\x1b" not in evsolve(BASE).out
    row = pd.read_csv(io.StringIO(evsolve(f"{BASE} --format csv").out)).iloc[6]
    assert (row["id"], row["best"]) == ("'@a,\"b", "'=1+1")
    assert evsolve(f"{BASE} --format json").column("id")[6] == '@a,"b'


@pytest.mark.slow
def test_chunks_join_up(evsolve):
    at = pd.DataFrame({"x": np.linspace(0, 9, 9000), "name": ["a"] * 8999 + ["a much longer name 名前"]})
    at.to_csv("at.csv", index=False)
    shown = evsolve(f"{BASE} --at at.csv").out.splitlines()
    assert len(shown) == 9001 and len({cell_len(line[: line.rindex("]")]) for line in shown[1:]}) == 1
    assert shown[-1].endswith("名前")
    train = pd.read_csv("base.csv")
    expected = Model().fit(train[["x"]], train.y).predict_belief(at).mass
    assert_allclose(evsolve(f"{BASE} --at at.csv --format json").column("mass"), expected, atol=1e-10)


def test_sixteen_classes_compute_each_row_once(evsolve, monkeypatch):
    computed, block = [], Predictor._block
    monkeypatch.setattr(
        Predictor, "_block", lambda self, rows: computed.append(len(rows[0])) or block(self, rows)
    )
    masses = np.array(evsolve(f"{many_classes(16, 9)} --format json").column("mass"))
    assert masses.shape == (9, 2**16) and sum(computed) == 9
    assert_allclose(masses.sum(axis=1), 1)


def test_sixty_four_classes_fit_a_narrow_terminal(evsolve, monkeypatch):
    command = many_classes(64, 1)
    (prediction,) = evsolve(f"{command} --format json").json["predictions"]
    assert "mass" not in prediction and len(prediction["belief"]) == 64
    monkeypatch.setenv("COLUMNS", "70")
    header, line = evsolve(command).out.splitlines()
    assert len(header) == len(line) <= 70
    assert re.findall(r"c\d\d", line)[0] == prediction["best"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tol abc", "--tol"),
        ("--colour red", "--colour"),
        ("--tol -1", "tol must be"),
        ("--format xml", "--format must be"),
        ("--mode fast", "mode must be"),
        ("--n-jobs 0", "--n-jobs"),
        ("--rule bold", "--rule must be"),
        ("--reject-cost nan", "--reject-cost"),
        ("--rule interval-dominance --reject-cost 1", "never rejects"),
        ("--at absent.csv", "absent.csv"),
        ("--loss base.csv", "--loss needs"),
        ("--out absent/result.csv", "Cannot write"),
        ("--out base.csv", "is an input"),
    ],
)
def test_a_mistake_gets_one_sentence(evsolve, options, message):
    evsolve(f"{BASE} {options}").assert_refused(message)


def test_a_saved_model_stands_in_for_its_table(evsolve):
    pd.read_csv("base.csv").assign(site=list("abbaabba"), w=[1, 2, 0, 1, 1, 1, 1, 3]).to_csv(
        "t.csv", index=False
    )
    options = "t.csv --target y --id name --weights w --l2 0.5"
    expected = evsolve(f"predict {options} --format json").json["predictions"]
    assert "10 observations" in evsolve(f"fit {options} --out model").err
    assert evsolve("predict model --format json").json["predictions"] == expected[:2] + expected[3:]
    assert evsolve("predict model --at t.csv --format json").json["predictions"] == expected
    assert evsolve("predict model --mode normal --format json").json["mode"] == "normal"
    evsolve("predict model --l2 0 --target y").assert_refused("--target, --l2 cannot apply")
    evsolve("predict model --id name").assert_refused("--id cannot apply")
    evsolve(f"fit {options} --out t.csv").assert_refused("is an input")
    Path("model").write_bytes(Path("model").read_bytes()[:500])
    evsolve("predict model").assert_refused("damaged")


def started(line):
    command = [sys.executable, "-m", "evsolve", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("predict --help", "numpy pandas scipy sklearn numba pyarrow cvxpy matplotlib"),
        (WINE, "cvxpy matplotlib"),
    ],
)
def test_heavy_libraries_stay_unloaded(line, unwanted):
    script = f"import sys, evsolve.cli; assert not evsolve.cli.run({line.split()}); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not set(output.splitlines()[-1].split()) & set(unwanted.split())


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.slow
def test_ctrl_c_leaves_the_old_file(evsolve, tmp_path):
    Path("at.csv").write_text("alcohol,malic_acid\n" + "13,2\n" * 500_000)
    Path("result.csv").write_text("old")
    with started(f"{WINE} --at at.csv --tol 0.01 --out result.csv") as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".*.csv")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 130)
    assert sorted(os.listdir()) == ["at.csv", "base.csv", "result.csv"]
    assert Path("result.csv").read_text() == "old"


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(evsolve):
    with started(BASE) as process:
        process.stdout.close()
        assert process.stderr.read() == ""
