"""`evsolve plot`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from evsolve._util.cores import all_cores_by_default
from evsolve._util.files import atomic_path, refuse_overwriting
from evsolve.cli.dispersion import Dispersion, dispersion_of
from evsolve.cli.effect_options import EffectOptions, feature_meant, model_and_population
from evsolve.cli.groups import given_flags, with_groups
from evsolve.cli.help import Heading
from evsolve.cli.options import CoefficientOptions, CutOptions, ModelOptions, TableOptions, TrainOrModel
from evsolve.cli.output.terminal import note, progress_bar
from evsolve.cli.values import assignments, names
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.fitted_model import FittedModel
    from evsolve.inference.profiles.terms import Terms

EXAMPLES = """
# The mass of each class as one feature varies
evsolve plot masses example:wine --features alcohol --out masses.png
# How possible each value of each coefficient is
evsolve plot coefficients example:wine --features alcohol --out terms.svg
# The probability of each class along a feature, with its likelihood band
evsolve plot effects example:wine --features hue --along hue --out hue.png
"""


class Kind(StrEnum):
    """The kinds of plot. Each is drawn by the function plot_NAME of `evsolve.reports.plots`."""

    overview = "overview"
    masses = "masses"
    plausibility_maps = "plausibility-maps"
    mass_maps = "mass-maps"
    probability = "probability"
    simplex = "simplex"
    coefficients = "coefficients"
    contours = "contours"
    effects = "effects"
    forest = "forest"


_KIND_HELP = (
    "Predictions along one feature: masses. Over two: overview, plausibility-maps or mass-maps. "
    "The probabilities at one row: probability (two classes) or simplex (three). "
    "Coefficients one by one: coefficients. Two together: contours. "
    "Adjusted probabilities along a feature: effects. Odds ratios or effects in a list: forest."
)
_PREDICTION_KINDS = (Kind.overview, Kind.masses, Kind.plausibility_maps, Kind.mass_maps)
_COEFFICIENT_KINDS = (Kind.coefficients, Kind.contours)
_EFFECT_KINDS = (Kind.effects, Kind.forest)
_KINDS_WITH_CUT = (Kind.coefficients, Kind.probability, *_EFFECT_KINDS)

_COEFFICIENT_FLAGS = {"--term", "--class", "--baseline", "--baseline-level"}
_CUT_FLAGS = {"--level", "--possibility"}
_EFFECT_FLAGS = _CUT_FLAGS | {"--along", "--values", "--by", "--over", "--class", "--dispersion"}
_FLAGS_OF_KIND = {kind: {"--hold", "--along", "--points"} for kind in _PREDICTION_KINDS} | {
    Kind.coefficients: _COEFFICIENT_FLAGS | _CUT_FLAGS | {"--calibrated", "--points"},
    Kind.contours: _COEFFICIENT_FLAGS | {"--points"},
    Kind.probability: _CUT_FLAGS | {"--hold", "--points"},
    Kind.simplex: {"--hold", "--u", "--points"},
    Kind.effects: _EFFECT_FLAGS | {"--points"},
    Kind.forest: _EFFECT_FLAGS | _COEFFICIENT_FLAGS | {"--contrast"},
}


@dataclass(frozen=True)
class PlotModelOptions(ModelOptions):
    """The model's options, with the default accuracy of a picture."""

    tol: Annotated[
        float | None, Heading.SPEED.option("NUMBER", "The bound on the standard errors. Default: 0.005.")
    ] = None


@dataclass(frozen=True)
class DrawingOptions:
    """What a plot shows. Each kind of plot takes only some of these."""

    along: Annotated[
        str | None, Heading.DRAWING.option("A[,B]", "The features on the axes. Default: the first.")
    ] = None
    hold: Annotated[
        list[str] | None,
        Heading.DRAWING.option(
            "COLUMN=VALUE", "Hold a feature at a value; may repeat. Default: its mean or commonest level."
        ),
    ] = None
    term: Annotated[
        list[str] | None, Heading.COEFFICIENTS.option("NAME", "A term of `evsolve summary`; may repeat.")
    ] = None
    of_class: Annotated[
        list[str] | None,
        Heading.COEFFICIENTS.option(
            "CLASS", "A class whose terms or effects are drawn; may repeat.", "--class"
        ),
    ] = None
    u: Annotated[
        str | None, Heading.DRAWING.option("A,B,C", "A point of the simplex to show with its regions.", "--u")
    ] = None
    points: Annotated[int | None, Heading.DRAWING.option("N", "Grid points along each axis.")] = None


@with_groups
@all_cores_by_default()
def plot(
    kind: Annotated[Kind, Argument(metavar="KIND", help=_KIND_HELP)],
    train: TrainOrModel,
    out: Annotated[Path, Heading.OUTPUT.option("FILE", "The picture to write: .png, .svg or .pdf.")],
    table: TableOptions,
    model: PlotModelOptions,
    cut: CutOptions,
    drawing: DrawingOptions,
    coefficients: CoefficientOptions,
    effect: EffectOptions,
    dispersion: Dispersion = None,
) -> None:
    """Draw predictions, effects, odds ratios, or the possibility of probabilities and coefficients."""
    other_flags = given_flags(cut) + given_flags(effect)
    if dispersion is not None:
        other_flags.append("--dispersion")
    _check_flags(kind, drawing, coefficients, other_flags)
    from evsolve.reports import plots
    from evsolve.reports.plots.parts import checked_picture_path

    for source in filter(None, [train, effect.over]):
        refuse_overwriting(out, source)
    # Opening the file first refuses a bad path before the work is done.
    with atomic_path(checked_picture_path(out)) as temporary:
        fitted, over = model_and_population(train, drawing.along, effect, table, model)
        arguments = _plot_arguments(kind, fitted, drawing, coefficients, cut)
        if kind in _EFFECT_KINDS:
            arguments.update(values=effect.listed_values, by=effect.by_column(fitted), over=over)
            arguments["dispersion"] = dispersion_of(dispersion)
        if kind == Kind.forest:
            arguments["contrast"] = effect.contrast_name
        draw = getattr(plots, f"plot_{kind.name}")
        with progress_bar("Drawing", None) as advance:
            if kind in _PREDICTION_KINDS + _EFFECT_KINDS:
                arguments["progress"] = advance
            if kind in _PREDICTION_KINDS and model.tol is not None:
                arguments["tol"] = model.tol
            axes = draw(fitted, **arguments)
        ax = axes[0] if isinstance(axes, list) else axes
        ax.figure.savefig(temporary, format=out.suffix.removeprefix(".").lower())
    note(f"Wrote {out}.")


def _check_flags(
    kind: Kind, drawing: DrawingOptions, coefficients: CoefficientOptions, other_flags: list[str]
) -> None:
    """Refuse an option that this kind of plot would ignore."""
    values = {
        "--along": drawing.along,
        "--hold": drawing.hold,
        "--term": drawing.term,
        "--class": drawing.of_class,
        "--u": drawing.u,
        "--baseline": coefficients.baseline,
        "--baseline-level": coefficients.baseline_level,
        "--calibrated": coefficients.calibrated,
    }
    given = [flag for flag, value in values.items() if value] + other_flags
    if drawing.points is not None:
        given.append("--points")
    allowed = _FLAGS_OF_KIND[kind]
    for flag in given:
        if flag not in allowed:
            raise InputError(f"The {kind} plot does not take {flag}; it takes {', '.join(sorted(allowed))}.")


def _plot_arguments(
    kind: Kind,
    model: "FittedModel",
    drawing: DrawingOptions,
    coefficients: CoefficientOptions,
    cut: CutOptions,
) -> dict[str, Any]:
    """Translate the options into keyword arguments of the function that draws this kind of plot."""
    columns = list(model.encoder.spans)
    arguments: dict[str, Any] = {}
    if drawing.points is not None:
        arguments["points"] = drawing.points
    simulations = coefficients.simulation_count()
    if simulations is not None:
        arguments.update(calibrated=True, simulations=simulations)
    if kind in _KINDS_WITH_CUT:
        arguments.update(level=cut.level, possibility=cut.possibility)

    if kind in _COEFFICIENT_KINDS:
        levels = coefficients.levels(model)
        terms = model.terms(coefficients.baseline, levels)
        chosen = _chosen_coefficients(terms, drawing.term, drawing.of_class)
        arguments.update(coefficients=chosen, baseline=coefficients.baseline, baseline_levels=levels)
    elif kind == Kind.forest:
        arguments.update(terms=drawing.term, classes=drawing.of_class, baseline=coefficients.baseline)
        arguments["baseline_levels"] = coefficients.levels(model)
    elif kind == Kind.effects:
        arguments.update(along=columns[0], classes=drawing.of_class)
    else:
        arguments["at"] = assignments(drawing.hold, columns, "--hold")

    if drawing.along is not None:
        arguments["along"] = _axis_features(kind, drawing.along, model)
    if drawing.u is not None:
        arguments["u"] = _simplex_point(drawing.u)
    return arguments


def _axis_features(kind: Kind, along: str, model: "FittedModel") -> str | list[str]:
    """Return the one feature of a `masses` or an `effects` plot, or the list of another kind's."""
    listed = [feature_meant(along, model)]
    if listed[0] not in model.encoder.spans:  # a column's whole name needs no quotes, even if it has a comma
        listed = [feature_meant(name, model) for name in names(along)]
    if kind not in (Kind.masses, Kind.effects):
        return listed
    if len(listed) != 1:
        raise InputError(f"The {kind} plot goes along one feature, not {along!r}.")
    return listed[0]


def _chosen_coefficients(terms: "Terms", chosen: list[str] | None, classes: list[str] | None) -> list[Any]:
    """Return a (class, term) pair for each chosen term of each chosen class. No choice means all."""
    labels: list[Any] = classes or [terms.classes[k] for k in terms.others]
    term_names = chosen or terms.names
    return [(label, name) for label in labels for name in term_names]


def _simplex_point(listed: str) -> list[float]:
    texts = names(listed)
    try:
        return [float(text) for text in texts]
    except ValueError:
        raise InputError(f"--u takes three numbers such as 0.2,0.5,0.3, not {listed!r}.") from None
