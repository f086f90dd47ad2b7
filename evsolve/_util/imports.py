"""Import what the user typed on the command line. A name that came from a file is never imported."""

import os
import pkgutil
import sys
from typing import Any

from evsolve.errors import InputError


def imported(name: str, what: str) -> Any:
    """Return the object that `module:name` names. The module may lie in the working folder.

    `what` says in an error what the object was meant to be, such as "solver".
    """
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(f"Cannot import the {what} {name!r} ({type(error).__name__}: {error}).") from error
