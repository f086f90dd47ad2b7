"""Groups of options.

A group is a dataclass whose fields are options. A command names the group as the type of a parameter, and
`with_groups` spreads its fields into options.
"""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a dataclass parameter as an option, and hand the command the dataclass."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def gather_and_run(**values: Any) -> None:
        for name, group in groups.items():
            members = {field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            values[name] = group(**members)
        command(**values)

    # Only among keyword parameters may one without a default follow one that has a default.
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    gather_and_run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    gather_and_run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gather_and_run


def given_flags(group: Any, but: Collection[str] = ()) -> list[str]:
    """Return the flags of the options in a group that the user set, except for the fields named in `but`."""
    return [
        "--" + field.name.replace("_", "-")
        for field in dataclasses.fields(group)
        if field.name not in but and getattr(group, field.name) != field.default
    ]


def given_values(group: Any) -> dict[str, Any]:
    """Return the fields of a group that are not None, by name."""
    return {name: value for name, value in vars(group).items() if value is not None}
