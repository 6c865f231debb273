"""Print pip constraints that hold each dependency but torch to its lowest declared version."""

import re
import tomllib
from pathlib import Path

for needed in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    name, lowest = re.match(r"([\w-]+).*?>=([\d.]+)", needed).groups()
    if name != "torch":
        print(f"{name}=={lowest}")
