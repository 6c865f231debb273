"""The model file's format. A step takes its header and its arrays by name."""

from typing import Any, NamedTuple

import numpy as np

from fiberscope.migrations import Format


class StoredModel(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


def _to_any_redshift(model: StoredModel) -> StoredModel:
    """Version 2's default network has a size of its own, and learns outflows' lines and leftovers.

    Version 1's is the one that ends at 3170 Å, knows no such line, and gives only the first ten
    latents: nine of emission, and whether there is a BAL.
    """
    if model.header["architecture"] != "default":
        return StoredModel(model.header | {"sizes": {}}, model.arrays)
    sizes = {"bins": 680, "emission": 9, "ionisation": 0, "latents": 10}
    added = {
        "forest.offset": np.zeros((), "f4"),
        "forest_error": np.zeros((), "f4"),
        "seen": np.ones(680, bool),
        "lines.strengths": np.zeros((1, 653), "f4"),
        "leftovers.usual": np.ones((2, 1050), "f4"),
    }
    members = {name.split(".")[0] for name in model.arrays if "." in name}
    arrays = {f"{member}.{name}": array for member in members for name, array in added.items()}
    return StoredModel(model.header | {"sizes": sizes}, model.arrays | arrays)


MODEL: Format[StoredModel] = Format([_to_any_redshift])
