"""Files that ship with the package: the bundled model, line lists, styles and scripts."""

from pathlib import Path

ASSETS = Path(__file__).parent
BUNDLED_MODEL = ASSETS / "data/quasars.safetensors"
