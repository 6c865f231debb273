"""The model file's format. A step takes its header and its arrays by name."""

from typing import Any, NamedTuple

import numpy as np

from fiberscope.migrations import Format


class StoredModel(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


MODEL: Format[StoredModel] = Format()
