"""The independent answers in tests/reference, and the data they were computed on."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

from evsolve import EvidentialLogisticRegression
from evsolve.tables.dataset import load_dataset

FILES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parent / "reference").glob("*.json"))
}
MODELS = {name: content for name, content in FILES.items() if "file" in content}
REGULAR = [name for name, model in MODELS.items() if not model["separated"]]
SEPARATED = [name for name, model in MODELS.items() if model["separated"]]


def table(file):
    """Wine and Iris are built in; the other data sets need EVSOLVE_DATA."""
    if file in ("wine.csv", "iris.csv"):
        dataset = load_dataset(f"example:{file[:-4]}")
        return pd.concat([dataset.features, dataset.target], axis=1).reset_index(drop=True)
    if not os.environ.get("EVSOLVE_DATA"):
        pytest.skip("EVSOLVE_DATA does not name the folder of public data sets")
    return pd.read_csv(Path(os.environ["EVSOLVE_DATA"]) / file)


def training(name):
    model = MODELS[name]
    frame = table(model["file"])
    if model["training_rows"] != "all":
        frame = frame.query(model["training_rows"])
    features = frame[model["features"]] if isinstance(model["features"], list) else frame.iloc[:, :-1]
    return features, frame.iloc[:, -1]


def fitted(name, **options):
    return EvidentialLogisticRegression(**MODELS[name]["options"], **options).fit(*training(name))
