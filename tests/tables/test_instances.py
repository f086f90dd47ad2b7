import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from evsolve.errors import InputError
from evsolve.tables.dataset import load_dataset
from evsolve.tables.readers.examples import simul2, simul4, simulate

PROBLEMS = Path(__file__).parents[2] / "problems"
# Rows, features and classes; those under study/ are Table 3 of the paper.
SHAPES = {
    "wine2": (178, 2, 3),
    "simul4": (100, 20, 4),
    "vowel6": (150, 10, 6),
    "letter6": (150, 16, 6),
    "simulated": (5000, 10, 4),
    "chdage": (100, 1, 2),
    "iris": (150, 4, 3),
    "wine": (178, 13, 3),
    "ionosphere": (351, 34, 2),
    "sonar": (208, 60, 2),
    "glass": (214, 9, 6),
    "study/simul2": (1000, 10, 2),
    "study/pima": (768, 8, 2),
    "study/ionosphere": (351, 33, 2),
    "study/sonar": (208, 60, 2),
    "study/simul4": (300, 20, 4),
    "study/glass": (175, 9, 3),
    "study/vowel3": (270, 10, 3),
    "study/vowel6": (540, 10, 6),
    "study/letter3": (300, 16, 3),
    "study/letter6": (600, 16, 6),
}


@pytest.mark.parametrize("path", sorted(PROBLEMS.rglob("*.toml")), ids=lambda path: path.stem)
def test_every_instance_loads(path, request):
    if ".csv" in path.read_text(encoding="utf-8"):
        request.getfixturevalue("data_folder")
    data = load_dataset(path)
    name = path.relative_to(PROBLEMS).with_suffix("").as_posix()
    assert (*data.features.shape, len(data.classes)) == SHAPES[name]
    assert bool(data.study.training_sizes) == name.startswith("study/")


@pytest.mark.parametrize("name", ["vowel6", "letter6"])
def test_instances_are_the_reference_problems(name, data_folder):
    reference = json.loads((Path(__file__).parents[1] / "reference" / f"{name}.json").read_text())
    expected = pd.read_csv(data_folder / reference["file"]).query(reference["training_rows"])
    data = load_dataset(PROBLEMS / f"{name}.toml")
    assert np.array_equal(data.features, expected.iloc[:, :-1])
    assert data.target.tolist() == expected.iloc[:, -1].tolist()
    assert data.options == reference["options"]
    assert data.at.to_dict("records") == [row["x"] for row in reference["rows"]]


@pytest.mark.parametrize("name", ["wine", "iris"])
def test_examples_equal_the_published_files(name, data_folder):
    data = load_dataset(f"example:{name}")
    table = pd.concat([data.features, data.target], axis=1)
    assert table.to_dict("list") == pd.read_csv(data_folder / f"{name}.csv").to_dict("list")


@pytest.mark.parametrize(
    ("generate", "means", "variances"),
    [
        (simul2, [[0] * 10, [1] * 10], [1, 3]),
        (simul4, [[0] * 20, [0.5] * 20, [0, 0.5] * 10, [0.5, 0] * 10], [0.5, 1, 2, 3]),
    ],
)
def test_generators_follow_section_5_1(generate, means, variances):
    groups = generate(rows=40_000).groupby("y")
    assert np.allclose(groups.mean(), means, atol=0.07)  # four standard errors
    assert np.allclose(groups.var().mean(axis=1), variances, rtol=0.02)
    assert np.allclose(groups.size(), 40_000 / len(means), rtol=0.04)


def test_simulated_classes_are_seeded_and_overlap():
    table = simulate(3000, 10, 4, seed=1)
    assert table.equals(simulate(3000, 10, 4, seed=1))
    assert not table.equals(simulate(3000, 10, 4, seed=2))
    y = table.pop("y")
    assert 0.35 < LogisticRegression().fit(table, y).score(table, y) < 0.8


@pytest.fixture
def instance(tmp_path, monkeypatch):
    monkeypatch.delenv("EVSOLVE_DATA", raising=False)
    (tmp_path / "d.csv").write_text("x,z,y\n1,0,a\n2,0,b\n3,1,c\n4,1,a\n5,0,a\n6,1,c\n7,0,b\n")

    def write(text):
        (tmp_path / "p.toml").write_text(text)
        return tmp_path / "p.toml"

    return write


DATA = '[data]\nsource = "d.csv"\ntarget = "y"\n'


def test_row_filters_and_overrides(instance):
    path = instance(
        DATA + '[rows]\nfirst = 5\nclasses = ["a", "c"]\nfirst_per_class = 2\n[[predict]]\nx = 9\nz = 1'
    )
    assert load_dataset(path).features["x"].tolist() == [1, 3, 4]
    assert load_dataset(path, features=["x"]).at.to_dict("list") == {"x": [9]}


def test_data_are_looked_up_beside_the_instance_first(instance, tmp_path, monkeypatch):
    (folder := tmp_path / "shared").mkdir()
    for name in ("d.csv", "e.csv"):
        (folder / name).write_text("x,y\n1,0\n2,1\n")
    monkeypatch.setenv("EVSOLVE_DATA", str(folder))
    assert len(load_dataset(instance(DATA)).target) == 7
    assert len(load_dataset(instance(DATA.replace("d.csv", "e.csv"))).target) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "[rows]\nwhere = 'x > 1'", "unknown key 'rows.where'"),
        (DATA + "[options]\nsoft = true", "unknown key 'options.soft'"),
        (DATA + "[rows]\nfirst = -1", "positive whole number"),
        (DATA + "features = 'x'", "needs a list"),
        (DATA + "[rows]\nclasses = ['a', 'q']", "class 'q'"),
        (DATA + "[[predict]]\nx = 1", "no column 'z'"),
        (DATA.replace("d.csv", "absent.csv"), "'absent.csv'.*EVSOLVE_DATA"),
        ("[data]\nsource = 'example:beer'", "no example 'beer'"),
        ("[data", "not valid TOML"),
        ("", "data.source"),
    ],
)
def test_faulty_instances(instance, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(instance(text))
