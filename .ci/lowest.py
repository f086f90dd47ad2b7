"""Print pip constraints that hold each requirement at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["dask"]:
    print(re.sub(r"(\[\w+\])?>=", "==", requirement, count=1))  # a constraint may not name an extra
