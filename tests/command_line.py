"""Run `evsolve` in this process, as its entry point does."""

import json
from typing import NamedTuple

import pytest

from evsolve.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def column(self, name):
        return [prediction[name] for prediction in self.json["predictions"]]

    def assert_refused(self, message):
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("Error: ") and self.err.count("\n") == 1
        assert message in self.err


@pytest.fixture
def evsolve(capsys, tmp_path, monkeypatch):
    """The command, in a folder that holds base.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    labels = ["no", "no", "yes", "no", "yes", "no", "yes", "yes"]
    (tmp_path / "base.csv").write_text(
        "name,x,y\n" + "".join(f"p{x},{x},{y}\n" for x, y in enumerate(labels, 1))
    )
    return lambda line, *more: Outcome(run([*line.split(), *map(str, more)]), *capsys.readouterr())
