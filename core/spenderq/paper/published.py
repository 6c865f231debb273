"""The SpenderQ authors' published checkpoints, read without running any of their pickle's code."""

import pickle
from pathlib import Path

import numpy as np
import torch

from fiberscope.errors import InputError
from fiberscope.spenderq.paper.spender import OBSERVED, REST

_REBUILD = np.empty(0).__reduce__()[0]
# The files also hold their loss history as a NumPy array, pickled by NumPy 1 or 2.
_ALLOWED: list = [np.ndarray, np.dtype, np.dtypes.Float64DType, np.dtypes.Float32DType]
_ALLOWED += [(_REBUILD, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
_GRIDS = {"decoder.wave_rest": REST, "encoder.instrument.wave_obs": OBSERVED}


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """The weights of a published `.pt` file, named as `SpenderNetwork` names them."""
    try:
        with torch.serialization.safe_globals(_ALLOWED), path.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} holds code or objects besides weights: not loaded") from error
    except (RuntimeError, OSError, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged or is no checkpoint: fetch it again") from error

    state = content.get("model") if isinstance(content, dict) else None
    if isinstance(state, list) and len(state) == 1:
        state = state[0]
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path} is not a SpenderQ checkpoint: it has no weights under 'model'")
    state = {str(name).replace("mlp.mlp.", "mlp."): value for name, value in state.items()}
    if "decoder.mlp.1.beta" in state:
        raise InputError(f"{path} is a Spender model of galaxies or stars, not of quasars")
    for name, grid in _GRIDS.items():
        if name not in state:
            raise InputError(f"{path} is not a SpenderQ checkpoint: it lacks {name}")
        found = state.pop(name).double().numpy()
        if found.shape != grid.shape or not np.allclose(found, grid, rtol=0, atol=0.02):
            raise InputError(f"{path}: {name} is not the grid for DESI quasars at 2.1 < z < 3.5")
    return {name: value.detach().float().numpy() for name, value in state.items()}
