"""An ensemble of networks, and the one file that stores it."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.migrations.model import MODEL, StoredModel
from fiberscope.spenderq.compact.network import CompactNetwork
from fiberscope.spenderq.network import Network

_ZIP = b"PK\x03\x04"  # how torch.save begins


@dataclass
class Model:
    """Independently trained networks of one architecture. The first gives latents and masks.

    Attributes:
        members: The networks.
        latent_mean: (latent_size,) over the training quasars; None for a published checkpoint.
        latent_covariance: Likewise.
        info: How the model was made.
    """

    members: list[Network]
    latent_mean: np.ndarray | None = None
    latent_covariance: np.ndarray | None = None
    info: dict[str, Any] = field(default_factory=dict)

    @property
    def architecture(self) -> str:
        return self.members[0].name

    @cached_property
    def whitening(self) -> np.ndarray:
        """Latents (N, latent_size) times this have a unit covariance."""
        assert self.latent_covariance is not None
        return np.linalg.inv(np.linalg.cholesky(self.latent_covariance)).T


def save_model(model: Model, path: PathLike) -> None:
    """Write a model as safetensors, which holds numbers and text and nothing that can run."""
    tensors = {
        f"{number}.{name}": value
        for number, member in enumerate(model.members)
        for name, value in member.state().items()
    }
    if model.latent_mean is not None and model.latent_covariance is not None:
        tensors["latent_mean"] = model.latent_mean
        tensors["latent_covariance"] = model.latent_covariance
    header = {"architecture": model.architecture, "members": len(model.members), "info": model.info}
    header["sizes"] = model.members[0].sizes
    metadata = {"fiberscope": json.dumps({"format": MODEL.version} | header)}
    with atomic(path) as partial:
        partial.write_bytes(safetensors.numpy.save(tensors, metadata))


def load_model(path: PathLike) -> Model:
    """Read a model made by `train`, or one of SpenderQ's published checkpoints.

    Raises:
        InputError: The file is neither, is damaged, or is from a later release.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such model file; `fiberscope train` makes one")
    with path.open("rb") as file:
        is_checkpoint = file.read(len(_ZIP)) == _ZIP
    if is_checkpoint:
        from fiberscope.spenderq.paper.published import read_checkpoint

        return Model([_member("paper", {}, read_checkpoint(path), path)])

    try:
        with safetensors.safe_open(path, "np") as file:
            header, names = json.loads((file.metadata() or {})["fiberscope"]), file.keys()
            stored = StoredModel(header, {name: file.get_tensor(name) for name in names})
        header, tensors = MODEL.upgrade(stored, header["format"], f"The model {path}")
        members = []
        for number in range(max(header["members"], 1)):
            own = [name for name in tensors if name.startswith(f"{number}.")]
            state = {name.split(".", 1)[1]: tensors[name] for name in own}
            members.append(_member(header["architecture"], header["sizes"], state, path))
        model = Model(members, info=header["info"])
        if "latent_mean" in tensors:
            size = members[0].latent_size
            model.latent_mean = tensors["latent_mean"].reshape(size)
            model.latent_covariance = tensors["latent_covariance"].reshape(size, size)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is neither a fiberscope model nor a SpenderQ checkpoint"
        ) from error
    return model


def _blank(architecture: str, sizes: dict[str, int]) -> Network:
    if architecture == CompactNetwork.name:
        return CompactNetwork(**sizes)
    from fiberscope.spenderq.paper.spender import SpenderNetwork  # only it needs torch

    return {SpenderNetwork.name: SpenderNetwork}[architecture]().eval()


def _member(
    architecture: str, sizes: dict[str, int], state: dict[str, np.ndarray], path: Path
) -> Network:
    """A network with exactly these weights: none missing, none left over."""
    network = _blank(architecture, sizes)
    expected = {name: value.shape for name, value in network.state().items()}
    found = {name: value.shape for name, value in state.items()}
    if wrong := sorted({name for name, _ in expected.items() ^ found.items()}):
        raise InputError(
            f"{path} does not hold the {architecture} network: {wrong[0]} is missing, extra or "
            f"misshapen ({len(wrong)} such)"
        )
    if not all(np.isfinite(value).all() for value in state.values()):
        raise InputError(f"{path} is damaged: some of its weights are not finite")
    network.load_state(state)
    return network
