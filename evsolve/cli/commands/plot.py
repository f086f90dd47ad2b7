"""`evsolve plot`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evsolve._util.files import atomic_path, refuse_overwriting
from evsolve.cli.commands.summary import (
    Baseline,
    BaselineLevels,
    Calibrate,
    Simulations,
    assignments,
    simulation_count,
)
from evsolve.cli.models import fitted_model
from evsolve.cli.options import (
    CutOptions,
    ModelOptions,
    TableOptions,
    TrainOrModel,
    given_flags,
    names,
    with_groups,
)
from evsolve.cli.output.terminal import note, progress_bar
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.profiles.terms import Terms


class Kind(StrEnum):
    overview = "overview"
    masses = "masses"
    plausibility_maps = "plausibility-maps"
    mass_maps = "mass-maps"
    probability = "probability"
    simplex = "simplex"
    coefficients = "coefficients"
    contours = "contours"


_OF_COEFFICIENTS = {"--term", "--class", "--baseline", "--baseline-level"}
_OF_CUTS = {"--level", "--possibility"}
_OWN_OPTIONS = {
    Kind.coefficients: _OF_COEFFICIENTS | _OF_CUTS | {"--calibrated"},
    Kind.contours: _OF_COEFFICIENTS,
    Kind.probability: _OF_CUTS | {"--hold"},
    Kind.simplex: {"--hold", "--u"},
}
_OF_PREDICTIONS = {"--hold", "--along"}


@with_groups
def plot(
    kind: Annotated[Kind, Argument(metavar="KIND", help="What to draw.")],
    train: TrainOrModel,
    out: Annotated[Path, Option(help="The picture to write: .png, .svg or .pdf.")],
    table: TableOptions,
    model: ModelOptions,
    cut: CutOptions,
    along: Annotated[
        str | None, Option(help="The features on the axes, a or a,b. Default: the first.")
    ] = None,
    hold: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Hold a feature. Default: its mean or commonest level."),
    ] = None,
    term: Annotated[list[str] | None, Option(help="A term of `evsolve summary`; repeat for more.")] = None,
    of_class: Annotated[list[str] | None, Option("--class", help="The class whose terms are drawn.")] = None,
    baseline: Baseline = None,
    baseline_level: BaselineLevels = None,
    u: Annotated[
        str | None, Option("--u", help="A point of the simplex, a,b,c, to show with its regions.")
    ] = None,
    points: Annotated[int | None, Option(help="Grid points along each axis.")] = None,
    calibrated: Calibrate = False,
    simulations: Simulations = None,
) -> None:
    """Draw predictions over the features, or the possibility of probabilities and coefficients."""
    given: dict[str, Any] = {"--along": along, "--hold": hold, "--term": term, "--class": of_class, "--u": u}
    given |= {"--baseline": baseline, "--baseline-level": baseline_level, "--calibrated": calibrated}
    given |= dict.fromkeys(given_flags(cut), True)
    own = _OWN_OPTIONS.get(kind, _OF_PREDICTIONS)
    for option in (option for option, value in given.items() if value and option not in own):
        raise InputError(f"The {kind} plot does not take {option}; it takes {', '.join(sorted(own))}.")

    from evsolve.reports import plots
    from evsolve.reports.plots.parts import checked_picture_path

    refuse_overwriting(out, train)
    # Opening the file first refuses a bad path before the work is done.
    with atomic_path(checked_picture_path(out)) as temporary:
        fitted = fitted_model(train, table, model)
        columns = list(fitted.encoder.spans)
        options: dict[str, Any] = {} if points is None else {"points": points}
        if count := simulation_count(calibrated, simulations):
            options |= {"calibrated": True, "simulations": count}
        if own >= _OF_CUTS:
            options |= {"level": cut.level, "possibility": cut.possibility}
        if own >= _OF_COEFFICIENTS:
            levels = assignments(baseline_level, columns, "--baseline-level")
            chosen = _coefficients(fitted.terms(baseline, levels), term, of_class)
            options |= {"coefficients": chosen, "baseline": baseline, "baseline_levels": levels}
        else:
            options["at"] = assignments(hold, columns, "--hold")
        if along is not None:
            options["along"] = _axes(kind, along, columns)
        if u is not None:
            options["u"] = _numbers(u)
        with progress_bar("Drawing", None) as advance:
            if own is _OF_PREDICTIONS:
                options |= {"progress": advance} | ({} if model.tol is None else {"tol": model.tol})
            drawn = getattr(plots, f"plot_{kind.name}")(fitted, **options)
        (drawn[0] if isinstance(drawn, list) else drawn).figure.savefig(
            temporary, format=out.suffix[1:].lower()
        )
    note(f"Wrote {out}.")


def _axes(kind: Kind, along: str, columns: list[str]) -> str | list[str]:
    """The one feature of a `masses` plot, or the list of a map's."""
    listed = [along] if along in columns else names(along) or []
    if kind != Kind.masses:
        return listed
    if len(listed) != 1:
        raise InputError(f"The masses plot goes along one feature, not {along!r}.")
    return listed[0]


def _coefficients(terms: "Terms", chosen: list[str] | None, classes: list[str] | None) -> list[Any]:
    """Each term for each class; what is not named stands for all."""
    labels: list[Any] = classes or [terms.classes[k] for k in terms.others]
    return [(label, name) for label in labels for name in chosen or terms.names]


def _numbers(listed: str) -> list[float]:
    texts = names(listed) or []
    try:
        return [float(text) for text in texts]
    except ValueError:
        raise InputError(f"--u takes three numbers such as 0.2,0.5,0.3, not {listed!r}.") from None
