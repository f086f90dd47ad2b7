import numpy as np
import pytest

from benchmarks.pages import fill_page
from benchmarks.paper_findings import findings_table, verdict
from benchmarks.paper_study import main
from evsolve.belief.decisions import RULES
from evsolve.errors import EvsolveError
from evsolve.studies.accuracy.curves import LATENT_RULES
from evsolve.studies.accuracy.repetition import Outcome
from evsolve.studies.accuracy.results import Study


def flat_study(n_classes, gains):
    """Flat curves that agree with the paper in normal mode, and mirror it in exact mode."""
    best = "pignistic" if n_classes == 6 else "pessimistic"
    offsets = {"plug-in": 0, "optimistic": 1, "pessimistic": -1, "pignistic": -1, "plausibility": -1}
    if n_classes > 2:
        offsets |= {"plausibility": -0.5, best: -2}
    heights = {(m, r): s * offsets[r] for m, s in (("exact", -1), ("normal", 1)) for r in RULES}
    heights |= {("latent", rule): 0 for rule in LATENT_RULES}
    shape = np.outer(list(heights.values()), np.ones(101))
    outcomes = {
        size: [Outcome(luck + gain * shape, np.empty((0, 4)), 1, False, 0, 0, 0) for luck in (0.3, 0.5, 0.4)]
        for size, gain in gains.items()
    }
    return Study({"modes": ["exact", "normal"], "classes": range(n_classes)}, list(heights), [], outcomes, 0)


def test_each_finding_points_the_papers_way():
    studies = {
        "pima": flat_study(2, {30: 0.02, 100: 0.01}),
        "ionosphere": flat_study(2, {30: 0.1, 100: 0.05}),
        "glass": flat_study(3, {75: 0.02}),
        "vowel6": flat_study(6, {150: 0.02}),
    }
    table = findings_table(studies)
    assert set(table["undecided"]) == set(table.query("mode == 'normal'")["reversed"]) == {"–"}
    assert table.query("mode == 'exact' and holds != '–'")["finding"].tolist() == [
        "Two classes: pignistic and plausibility match pessimistic",
        "No rule on the latent belief function beats plug-in",
    ]


def test_one_reversed_comparison_reverses_a_finding():
    up, unclear = np.array([1.0, 1.1, 0.9]), np.array([1.0, -1.0, 0.5])
    verdicts = [verdict(each) for each in ([up, up], [up, unclear], [up, unclear, -up])]
    assert verdicts == ["holds", "undecided", "reversed"]


def test_a_lost_marker_is_an_error():
    with pytest.raises(EvsolveError, match="exactly one"):
        fill_page("<!-- generated: time -->\nProse.", {"time": "1 s"})


@pytest.mark.slow
def test_regeneration_keeps_the_prose(tmp_path):
    page = tmp_path / "paper-study.md"
    page.write_text("Before.\n<!-- generated: exact -->\nstale\n<!-- end: exact -->\nAfter.\n")
    arguments = [
        "--repetitions=2",
        "--kernel-repetitions=2",
        "--only=simul2",
        f"--docs={tmp_path}",
        f"--checkpoints={tmp_path}",
    ]
    main(arguments)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("Before.\n")
    assert "\nAfter.\n" in text
    assert "stale" not in text
    assert "| simul2 (100) |" in text
    assert (tmp_path / "images" / "paper-study.png").read_bytes().startswith(b"\x89PNG")
    main(arguments)
    assert page.read_text(encoding="utf-8") == text
