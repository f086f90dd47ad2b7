"""`evsolve effects`."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from evsolve._util.files import refuse_overwriting
from evsolve._util.table_writer import csv_text
from evsolve.cli.dispersion import Dispersion, dispersion_of
from evsolve.cli.effect_options import EffectOptions, feature_meant, model_and_population
from evsolve.cli.groups import given_flags, with_groups
from evsolve.cli.help import Heading
from evsolve.cli.options import CutOptions, ModelOptions, OutputOptions, TableOptions, TrainOrModel
from evsolve.cli.output.terminal import notes, progress_bar
from evsolve.cli.values import assignments, names
from evsolve.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from evsolve.inference.fitted_model import FittedModel

EXAMPLES = """
# The probability of each cultivar at the quartiles of hue, as ratios
evsolve effects example:wine --features hue --along hue --contrast ratio
# The value at which each class or a higher one has a probability of one half
evsolve effects example:wine --model ordinal --along hue --effective 0.5
"""


@dataclass(frozen=True)
class EffectiveOptions:
    """What asks for effective values in place of effects."""

    effective: Annotated[
        str | None,
        Heading.EFFECTS.option(
            "P[,P]", "Find instead the value that gives each probability; 0.5 is the ED50."
        ),
    ] = None
    hold: Annotated[
        list[str] | None,
        Heading.EFFECTS.option(
            "COLUMN=VALUE",
            "For --effective, hold a feature; may repeat. Default: its mean or commonest level.",
        ),
    ] = None

    def check(self, effect: EffectOptions) -> None:
        """Refuse an option that would be ignored."""
        if self.effective is None and self.hold:
            raise InputError("--hold is for --effective; to average over rows of your choice, use --over.")
        unused = given_flags(effect)
        if self.effective is not None and unused:
            raise InputError(
                f"--effective does not take {', '.join(unused)}; fix other features with --hold."
            )

    def probabilities(self) -> list[float]:
        try:
            probabilities = [float(text) for text in names(self.effective or "")]
        except ValueError:
            probabilities = []
        if not probabilities or not all(0 < each < 1 for each in probabilities):
            raise InputError(f"--effective takes probabilities such as 0.5,0.9, not {self.effective!r}.")
        return probabilities


@with_groups
def effects(
    train: TrainOrModel,
    along: Annotated[str, Heading.EFFECTS.option("COLUMN", "The feature whose effect is wanted.")],
    effect: EffectOptions,
    effective: EffectiveOptions,
    table: TableOptions,
    model: ModelOptions,
    output: OutputOptions,
    cut: CutOptions,
    dispersion: Dispersion = None,
) -> None:
    """Show adjusted probabilities, their differences or ratios, or effective doses, with intervals."""
    effective.check(effect)
    for source in filter(None, [train, effect.over]):
        refuse_overwriting(output.out, source)
    users_cut = cut.checked()
    from evsolve.inference.effects import report
    from evsolve.inference.effects.effective_values import effective_values
    from evsolve.inference.effects.results import cut_for
    from evsolve.inference.effects.table import effects as effects_table

    with output.open() as stream:
        fitted, over = model_and_population(train, along, effect, table, model)
        along = feature_meant(along, fitted)
        chosen_cut = cut_for(fitted, users_cut, dispersion_of(dispersion))
        if effective.effective is None:
            with progress_bar("Profiling", None) as advance:
                result = effects_table(
                    fitted,
                    chosen_cut,
                    along,
                    effect.listed_values,
                    effect.contrast_name,
                    effect.by_column(fitted),
                    over,
                    advance,
                )
            rows = "the training rows" if effect.over is None else f"the rows of {effect.over}"
            title = report.effects_title(fitted, along, effect.contrast_name, rows)
        else:
            hold = assignments(effective.hold, list(fitted.encoder.spans), "--hold")
            result = effective_values(fitted, chosen_cut, along, effective.probabilities(), hold)
            title = report.effective_title(fitted, along, result.attrs["hold"])

        remarks = report.notes_on(fitted, chosen_cut, result)
        if output.kind == "json":
            stream.write(_as_json(fitted, result, column=along, contrast=effect.contrast_name, notes=remarks))
        elif output.kind == "csv":
            stream.write(csv_text(result.assign(level=chosen_cut.level, possibility=chosen_cut.possibility)))
        else:
            stream.write(f"{report.report(fitted, chosen_cut, title, result)}\n")
    if output.kind == "csv":  # the other formats hold these
        notes([title, *remarks])


def _as_json(model: "FittedModel", result: "pd.DataFrame", **facts: Any) -> str:
    from evsolve.reports.page import json_value

    document = {
        "effects": result,
        "model": model.fit.family.name,
        "mode": model.mode,
        **result.attrs,
        **facts,
    }
    return json.dumps(json_value(document), allow_nan=False) + "\n"
