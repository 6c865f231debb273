"""What training measures between and after its rounds, as opposed to what gradients learn."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fiberscope.spenderq.absorption.damped import measure_rates
from fiberscope.spenderq.absorption.outflows import clear_of_outflows, find_outflows, measure_ratios
from fiberscope.spenderq.compact.forest_level import continuum_level
from fiberscope.spenderq.compact.outflow_lines import profile_of
from fiberscope.spenderq.inputs import Inputs
from fiberscope.spenderq.network import TrainingSet
from fiberscope.spenderq.rest_frame import EDGES, FOREST_BINS, WAVE
from fiberscope.transitions import LYA

if TYPE_CHECKING:
    from fiberscope.spenderq.compact.network import CompactNetwork

_SAMPLE = 6000  # spectra on which the forest and the troughs are measured
_FEWEST_BALS = 20


@torch.no_grad()
def start_round(network: "CompactNetwork", number: int, data: TrainingSet) -> None:
    """Measure the forest and the troughs against the continua as they now stand."""
    sample = data.read(torch.randperm(len(data))[:_SAMPLE].numpy()).to(network.device)
    if number == 0:
        _start_from_stack(network, sample)
        return
    code = network.encode(sample)
    residuals = network.residuals(sample, code)
    outflows = find_outflows(residuals, network.ratios)
    network.ratios = measure_ratios(residuals, outflows, network.ratios)
    network.damped_rates = measure_rates(residuals, clear_of_outflows(outflows, network.bins))
    network.forest.fit_grain(residuals._replace(weight=residuals.weight * sample.keep), sample.z)
    _fit_trend(network, sample)
    for region, pixels in data.forests.items():
        _fit_level(network, sample, data, region, pixels)
    # Bins two apart share the continuum's error, but neither noise nor narrow absorbers.
    red = slice(FOREST_BINS, int(np.searchsorted(WAVE, 2000)))
    weight = (residuals.weight * sample.keep)[:, red]
    pull = weight.sqrt() * (weight.sqrt() * residuals.excess[:, red]).clamp(-3, 3)
    shared = (pull[:, 2:] * pull[:, :-2]).sum() / (1 + (weight[:, 2:] * weight[:, :-2]).sum())
    network.misfit = shared.clamp(min=0.002**2).sqrt()


@torch.no_grad()
def finish(network: "CompactNetwork", data: TrainingSet) -> None:
    """Learn the outflows' lines from the BALs, then what is usual in what remains."""
    order = torch.randperm(len(data))[: 4 * _SAMPLE].numpy()
    parts = (data.read(rows).to(network.device) for rows in np.array_split(order, 48))
    found = [part.take(network.fit(part).outflows.certain()) for part in parts if len(part.z)]
    bals = Inputs(*map(torch.cat, zip(*found, strict=True)))
    for _ in range(3 if len(bals.z) >= _FEWEST_BALS else 0):
        fit = network.fit(bals)
        network.lines.learn(fit.residuals, profile_of(fit.outflows), 200)
    network.leftovers.learn(
        *network.unexplained(network.fit(data.read(order[:_SAMPLE]).to(network.device)))
    )


def _start_from_stack(network: "CompactNetwork", sample: Inputs) -> None:
    """Begin with the mean spectrum, and a forest that would vanish at low redshift."""
    code = sample.flux.new_zeros(len(sample.z), network.code_size)
    for _ in range(3):
        network.forest.fit_trend(network.residuals(sample, code), sample.z)
        excess, weight, _ = network.residuals(sample, code)
        weight = weight / (1 + 0.1 * weight)
        stack = (weight * excess.clamp(-20, 20)).sum(dim=0) / (weight.sum(dim=0) + 10)
        network.decoder.mean.add_(stack.clamp(min=-0.8).log1p())


def _fit_trend(network: "CompactNetwork", sample: Inputs) -> None:
    red = sample.keep.clone()
    red[:, :FOREST_BINS] = 0
    residuals = network.residuals(sample, network.encode(sample._replace(keep=red)))
    before = network.forest(sample.z)[0]
    network.forest.fit_trend(residuals._replace(weight=residuals.weight * sample.keep), sample.z)
    _keep_mean_flux(network, sample, before)


def _fit_level(
    network: "CompactNetwork", sample: Inputs, data: TrainingSet, region: str, pixels: np.ndarray
) -> None:
    inputs = data.read(pixels["row"]).to(network.device)
    continua = (network.decode(network.encode(inputs)) * inputs.scale[:, None]).cpu().numpy()
    rest = pixels["rest"]
    continuum = np.array(
        [np.interp(r, network.rest_wave, c) for r, c in zip(rest, continua, strict=True)]
    )
    keep = np.take_along_axis(inputs.keep.cpu().numpy(), np.searchsorted(EDGES, rest) - 1, 1)
    z = rest * (1 + inputs.z.cpu().numpy()[:, None]) / LYA - 1
    with np.errstate(divide="ignore"):
        noise = 1 / (np.sqrt(pixels["ivar"] * (keep > 0.5)) * continuum)
    level = continuum_level(pixels["flux"] / continuum, noise, z)
    if level is not None:
        before = network.forest(sample.z)[0]
        network.forest.raise_level(region, np.log(level))
        _keep_mean_flux(network, sample, before)


def _keep_mean_flux(network: "CompactNetwork", sample: Inputs, old_depth: Tensor) -> None:
    """After the forest's law has changed, move the continuum so that the flux stays put."""
    weight = sample.weight[:, :FOREST_BINS]
    weight = weight / (weight + 10) + 1e-6
    change = network.forest(sample.z)[0] - old_depth
    network.decoder.mean[:FOREST_BINS] += (weight * change).sum(dim=0) / weight.sum(dim=0)
