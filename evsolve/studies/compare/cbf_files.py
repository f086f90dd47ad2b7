"""The text of each exported problem in the Conic Benchmark Format. Importing this module loads cvxpy."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.programs.cbf import cbf_lines
from evsolve.programs.normal import NormalProgram
from evsolve.programs.standalone import standalone_program
from evsolve.studies.compare.instances import Posed


class CbfFiles:
    """Writes the problems of one model. The likelihood, which is most of a file, is compiled only once."""

    def __init__(self, posed: Posed) -> None:
        self._posed = posed

    def text(self, kind: str, number: int) -> Iterable[str]:
        """Return the text of one problem, in pieces."""
        if kind == "normal":
            return [self._normal(number)]
        matrix, bounds = self._posed.row_constraints(kind, number)
        if self._posed.sample.fit.separation is not None:  # the presolve gives each problem its own loss
            return [self._compiled(matrix, bounds)]
        return _with_inequalities(self._sections_of_fit, matrix, bounds)

    @cached_property
    def _sections_of_fit(self) -> dict[str, tuple[str, str]]:
        """For each keyword of the fit's file, the line after it and the lines that remain."""
        text = self._compiled(*self._posed.row_constraints("fit", 0))
        sections = {}
        for section in text.split("\n\n"):
            keyword, header, body = f"{section.rstrip()}\n".split("\n", 2)
            sections[keyword] = (header, body)
        return sections

    def _compiled(self, matrix: Floats, bounds: Floats) -> str:
        program = standalone_program(self._posed.sample.fit, matrix, bounds)
        return "\n".join(cbf_lines(*program)) + "\n"

    def _normal(self, number: int) -> str:
        root, bounds = self._posed.constraints("normal", number)
        program = NormalProgram(len(root) + 1, 1)
        program.root.value = root
        program.violation.value = -bounds[:, None]
        lines = cbf_lines(program.problem.objective.expr, program.problem.constraints, program.w[:, 0])
        return "\n".join(lines) + "\n"


def _with_inequalities(sections: dict[str, tuple[str, str]], matrix: Floats, bounds: Floats) -> Iterator[str]:
    """Yield a file's text with `matrix @ point <= bounds` added as its last rows."""
    first_row = int(sections["CON"][0].split()[0])
    cones = []
    if len(bounds):
        cones.append(f"L+ {len(bounds)}\n")
    # The format has `bounds - matrix @ point` in the cone.
    entries = [f"{first_row + i} {j} {-matrix.item(i, j)!r}\n" for i, j in np.argwhere(matrix)]
    constants = [f"{first_row + i} {bounds.item(i)!r}\n" for i in np.flatnonzero(bounds)]
    additions = {  # what each number of a section's header grows by, and the section's new lines
        "CON": ([len(bounds), len(cones)], cones),
        "ACOORD": ([len(entries)], entries),
        "BCOORD": ([len(constants)], constants),
    }

    separator = ""
    for keyword, (header, body) in sections.items():
        lines: list[str] = []
        if keyword in additions:
            growth, lines = additions[keyword]
            counts = np.array(header.split(), int) + growth
            header = " ".join(map(str, counts))
        yield from (f"{separator}{keyword}\n{header}\n", body, *lines)
        separator = "\n"
