"""The data that the benchmarks run on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evsolve import EvidentialLogisticRegression
from evsolve.tables.dataset import load_dataset
from evsolve.tables.readers.examples import simulate

PROBLEMS = Path(__file__).parents[1] / "problems"
DESIGN = ("wine2", "simul4", "vowel6", "letter6", "simulated")
SEPARATED = ("iris", "wine", "ionosphere")
# Rows, features, classes: the corners and the middle of the range that the targets cover.
SHAPES = (
    (50, 2, 2),
    (50, 2, 3),
    (50, 3, 6),
    (300, 8, 2),
    (400, 5, 5),
    (600, 20, 4),
    (1000, 10, 11),
    (2000, 100, 2),
    (3000, 100, 3),
    (5000, 50, 6),
    (50_000, 2, 3),
    (50_000, 20, 2),
)


@dataclass(frozen=True)
class Case:
    name: str
    features: np.ndarray
    codes: np.ndarray
    soft: bool

    @property
    def n_classes(self):
        return self.codes.max() + 1

    @property
    def label(self):
        return f"{self.name} ({len(self.codes):,} × {self.features.shape[1]}, {self.n_classes})"

    def fit(self, **options):
        return EvidentialLogisticRegression(soft_targets=self.soft, **options).fit(self.features, self.codes)

    def rows(self, count):
        """Return distinct rows, since equal ones are solved once: training rows, jittered if too few."""
        random = np.random.default_rng(1)
        pool = np.unique(self.features, axis=0)
        if count <= len(pool):
            return random.choice(pool, count, replace=False)
        rows = random.choice(pool, count)
        return rows + 0.01 * pool.std(axis=0) * random.normal(size=rows.shape)


def instance(name):
    """Read one of the files in problems/."""
    dataset = load_dataset(PROBLEMS / f"{name}.toml")
    codes = np.unique(dataset.target.to_numpy(), return_inverse=True)[1]
    return Case(name, dataset.features.to_numpy(float), codes, dataset.options.get("soft_targets", False))


def generated(rows, features, classes, seed=0):
    """Overlapping Gaussian classes; with soft targets where plain labels would be separated."""
    table = simulate(rows, features, classes, seed)
    X = np.ascontiguousarray(table.iloc[:, :-1].to_numpy(float))
    codes = table["y"].to_numpy() - 1
    separated = EvidentialLogisticRegression().fit(X, codes).separated_
    return Case("generated", X, codes, soft=separated)


def drawn(rows, features, classes, seed=0):
    """Normal features, coefficients of standard deviation 0.5, labels from that model; and 200 more rows."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows + 200, features))
    logits = X @ random.normal(0, 0.5, (features, classes))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return X[:rows], labels[:rows], X[rows:]
