"""The help pages: options under headings, whole descriptions and examples.

The pages are plain text, written by the parser's own formatter. They look the same on a terminal and in a
pipe, and nothing in them is read as markup.
"""

from enum import StrEnum
from typing import Any

from typer import Option
from typer.core import TyperCommand, TyperGroup

_OPTION_WIDTH = 24  # of the left column; a longer option gets a line of its own
_COMMAND_WIDTH = 9


class Heading(StrEnum):
    """The headings of a command's options, in the order of the page."""

    DATA = "Data"
    COUNTING = "Counts from a table"
    READING = "Reading the file"
    MODEL = "Model"
    DRAWING = "What to draw"
    EFFECTS = "Effects"
    METHOD = "Method"
    DECISIONS = "Decisions"
    ORDERED = "Ordered classes"
    COEFFICIENTS = "Coefficients"
    INTERVALS = "Intervals"
    CHECKS = "What to check"
    SOLVERS = "Solvers and problems"
    STUDY = "Design of the study"
    SPEED = "Accuracy and speed"
    OUTPUT = "Output"
    OTHER = "Other"

    def option(self, placeholder: str, description: str, *flags: str) -> Any:
        """Declare an option that takes a value, to be listed under this heading.

        `placeholder` is the word shown for the value. Without `flags`, the parameter's name gives the flag.
        """
        return Option(*flags, metavar=placeholder, help=description, rich_help_panel=self)

    def switch(self, description: str, *flags: str) -> Any:
        """Declare an option that takes no value. Without `flags` it also gets a --no-... form."""
        return Option(*flags, help=description, rich_help_panel=self)


class CommandWithHeadings(TyperCommand):
    """A command whose help shows its examples (the epilog) first, and then its options under headings."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        arguments = []
        options: dict[str, list[tuple[str, str]]] = {heading: [] for heading in Heading}
        parameters: list[Any] = self.get_params(ctx)
        for parameter in parameters:
            if parameter.param_type_name == "argument":
                # An old typer with a new click loses the help of an argument.
                arguments.append((parameter.metavar, parameter.help or ""))
            elif not parameter.hidden:
                heading = getattr(parameter, "rich_help_panel", None) or Heading.OTHER
                flags, _ = parameter.get_help_record(ctx)
                options[heading].append((flags, _description(parameter)))

        placeholders = [placeholder for placeholder, _ in arguments]
        formatter.write_usage(ctx.command_path, " ".join([*placeholders, "[OPTIONS]"]))
        self.format_help_text(ctx, formatter)
        _write_examples(formatter, self.epilog or "")
        _write_section(formatter, "Arguments", arguments, _OPTION_WIDTH)
        for heading, rows in options.items():
            _write_section(formatter, heading, rows, _OPTION_WIDTH)


class CommandList(TyperGroup):
    """The program, whose help lists its commands under headings, each with its first paragraph in full."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        commands: dict[str, Any] = dict(self.commands)
        for name, command in commands.items():
            first_paragraph = command.help.split("\n\n")[0]
            sections.setdefault(command.rich_help_panel, []).append((name, first_paragraph))
        for heading, rows in sections.items():
            _write_section(formatter, heading, rows, _COMMAND_WIDTH)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, self.epilog or "")


def _description(option: Any) -> str:
    """Return an option's help, followed by its default or by the fact that it is required."""
    if option.required:
        return f"{option.help} Required."
    if option.is_flag or option.default is None:
        return option.help
    return f"{option.help} Default: {option.default}."


def _write_section(formatter: Any, heading: str, rows: list[tuple[str, str]], width: int) -> None:
    """Write names and their descriptions under a heading, unless there are none."""
    if not rows:
        return
    # Padding starts the descriptions of all sections in the same column.
    padded = [(name.ljust(width), description) for name, description in rows]
    with formatter.section(heading):
        formatter.write_dl(padded, col_max=width)


def _write_examples(formatter: Any, examples: str) -> None:
    """Write the lines of `examples` without wrapping them, so that they can be pasted into any shell."""
    with formatter.section("Examples"):
        for line in examples.strip().splitlines():
            formatter.write(f"  {line}\n")
