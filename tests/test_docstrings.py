"""Every public name has the docstring that the API reference shows."""

import inspect
import re
from functools import cached_property

import pytest

import evsolve
from evsolve import belief, metrics
from evsolve.belief.scores import SetScores
from evsolve.inference.counts import Intervals, count_intervals
from evsolve.inference.counts.methods import CountsBelief

# Public too, although they are not exported at the top.
OTHERS = [
    belief.Decisions,
    belief.SetDecisions,
    belief.Ellipsoid,
    belief.latent_belief,
    CountsBelief,
    Intervals,
    SetScores,
    count_intervals,
]


def function_behind(member):
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return getattr(member, "__func__", member)


def is_ours(member):
    return getattr(function_behind(member), "__module__", "").startswith("evsolve.")


def public_objects():
    """The public functions and classes, and the methods and properties that evsolve gives those classes."""
    exported = [getattr(evsolve, name) for name in evsolve.__all__ if name != "metrics"]
    exported += [getattr(metrics, name) for name in metrics.__all__]
    found = {}
    for item in exported + OTHERS:
        found[item.__name__] = item
        if not inspect.isclass(item):
            continue
        for name in dir(item):
            member = inspect.getattr_static(item, name)
            if name.startswith("_") or not is_ours(member):
                continue
            function = function_behind(member)
            if inspect.isfunction(function):
                is_property = isinstance(member, property | cached_property)
                found[function.__qualname__] = member if is_property else getattr(item, name)
    return found


PUBLIC = public_objects()


def section(docstring, title):
    """The text of a NumPy-style section, or "" if there is none."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_says_what_it_takes_and_returns(name):
    item = PUBLIC[name]
    if inspect.isclass(item):
        assert item.__doc__, "no docstring"
        return
    docstring = inspect.getdoc(item)
    assert docstring, "no docstring"
    if not callable(item):
        return

    signature = inspect.signature(item)
    if signature.return_annotation not in (None, "None"):
        assert section(docstring, "Returns").strip(), "no Returns section"
    entries = re.findall(r"^(\S.*?)(?: :.*)?$", section(docstring, "Parameters"), flags=re.MULTILINE)
    described = set(re.findall(r"\w+", " ".join(entries)))
    assert set(signature.parameters) - {"self"} == described
