"""What training measures between and after its rounds, as opposed to what gradients learn."""

import numpy as np
import torch

from fiberscope.spenderq.absorption.damped import measure_rates
from fiberscope.spenderq.absorption.outflows import clear_of_outflows, find_outflows, measure_ratios
from fiberscope.spenderq.compact.forest_level import continuum_level
from fiberscope.spenderq.compact.network import CompactNetwork
from fiberscope.spenderq.compact.outflow_lines import (
    CELLS,
    OutflowLines,
    convolve,
    on_pixels,
    posterior,
    profile_of,
)
from fiberscope.spenderq.inputs import Inputs, Residuals
from fiberscope.spenderq.rest_frame import EDGES, FOREST_BINS, WAVE
from fiberscope.spenderq.trainable import TrainingSet
from fiberscope.transitions import LYA

_SAMPLE = 6000  # spectra on which the forest and the troughs are measured
_FEWEST_BALS = 20
_LINE_STEPS, _LINE_BATCH = 200, 96
_SPARSITY = 15.0  # of the lines' strengths: lines are few, and the data cannot resolve them


def start_round(network: CompactNetwork, number: int, data: TrainingSet) -> None:
    """Measure the forest and the troughs against the continua as they now stand."""
    sample = data.read(torch.randperm(len(data))[:_SAMPLE].numpy())
    if number == 0:
        _start_from_stack(network, sample)
        return
    code = network.encode(sample)
    residuals = network.residuals(sample, code)
    outflows = find_outflows(residuals, network.ratios)
    network.ratios[:] = measure_ratios(residuals, outflows, network.ratios)
    network.damped_rates[:] = measure_rates(residuals, clear_of_outflows(outflows, network.bins))
    network.forest.fit_grain(residuals._replace(weight=residuals.weight * sample.keep), sample.z)
    _fit_trend(network, sample)
    for region, pixels in data.forests.items():
        _fit_level(network, sample, data, region, pixels)
    # Bins two apart share the continuum's error, but neither noise nor narrow absorbers.
    red = slice(FOREST_BINS, int(np.searchsorted(WAVE, 2000)))
    weight = (residuals.weight * sample.keep)[:, red]
    pull = np.sqrt(weight) * (np.sqrt(weight) * residuals.excess[:, red]).clip(-3, 3)
    shared = (pull[:, 2:] * pull[:, :-2]).sum() / (1 + (weight[:, 2:] * weight[:, :-2]).sum())
    network.misfit[...] = np.sqrt(max(shared, 0.002**2))


def finish(network: CompactNetwork, data: TrainingSet) -> None:
    """Learn the outflows' lines from the BALs, then what is usual in what remains."""
    order = torch.randperm(len(data))[: 4 * _SAMPLE].numpy()
    parts = map(data.read, np.array_split(order, len(order) // network.chunk + 1))
    found = [part.take(network.fit(part).outflows.certain()) for part in parts]
    bals = Inputs(*map(np.concatenate, zip(*found, strict=True)))
    for _ in range(3 if len(bals.z) >= _FEWEST_BALS else 0):
        fit = network.fit(bals)
        _learn_lines(network.lines, fit.residuals, profile_of(fit.outflows))
    network.leftovers.learn(*network.unexplained(network.fit(data.read(order[:_SAMPLE]))))


def _learn_lines(lines: OutflowLines, residuals: Residuals, profile: np.ndarray) -> None:
    """Expectation-maximisation by small batches of BALs, from the strengths as they stand."""
    (depth, weight), values, tensor = on_pixels(residuals), lines.strengths, torch.from_numpy
    if not values.any():
        values[1:] = 0.01 * torch.randn(values[1:].shape).numpy()
    strengths = tensor(values).requires_grad_()
    optimizer = torch.optim.Adam([strengths])
    for step in range(_LINE_STEPS):
        rows = torch.randperm(len(depth))[:_LINE_BATCH].numpy()
        templates = convolve(strengths.unfold(1, CELLS, 1), tensor(profile[rows]))
        mean, precision = posterior(templates.detach().numpy(), depth[rows], weight[rows])
        noise = torch.randn(*mean.shape, 1).numpy()
        noise = np.linalg.solve(np.linalg.cholesky(precision).mT, noise)
        draws = np.stack([mean + noise[..., 0], mean - noise[..., 0]], axis=1)
        misses = templates[:, :1] + tensor(draws) @ templates[:, 1:] - tensor(depth[rows, None])
        misfit = (tensor(weight[rows, None]) * misses**2).sum() / (4 * len(rows))
        optimizer.zero_grad()
        (misfit + _SPARSITY * strengths.abs().sum() / len(depth)).backward()
        optimizer.param_groups[0]["lr"] = rate = 0.015 * (1.05 - step / _LINE_STEPS)
        optimizer.step()
        # The amounts' mean and spread go into the strengths, as the prior stays a unit one.
        draws, share = draws.reshape(-1, mean.shape[1]), 10 * rate
        values[0] += share * draws.mean(axis=0) @ values[1:]
        covariance = (1 - share) * np.eye(mean.shape[1]) + share * np.cov(draws.T)
        values[1:] = np.linalg.cholesky(covariance).T @ values[1:]
    # The factor that changes the spectra most comes first.
    factors = lines.templates(profile)[:, 1:] * np.sqrt(weight[:, None])
    turned = np.linalg.eigh((factors @ factors.mT).mean(axis=0)).eigenvectors.T[::-1] @ values[1:]
    values[1:] = turned * np.sign(turned.sum(axis=1, keepdims=True))


def _start_from_stack(network: CompactNetwork, sample: Inputs) -> None:
    """Begin with the mean spectrum, and a forest that would vanish at low redshift."""
    code = np.zeros((len(sample.z), network.code_size), "f4")
    for _ in range(3):
        network.forest.fit_trend(network.residuals(sample, code), sample.z)
        excess, weight, _ = network.residuals(sample, code)
        weight = weight / (1 + 0.1 * weight)
        stack = (weight * excess.clip(-20, 20)).sum(axis=0) / (weight.sum(axis=0) + 10)
        network.decoder.mean += np.log1p(stack.clip(-0.8))
        network.decoder.changed()


def _fit_trend(network: CompactNetwork, sample: Inputs) -> None:
    red = sample.keep.copy()
    red[:, :FOREST_BINS] = 0
    residuals = network.residuals(sample, network.encode(sample._replace(keep=red)))
    before = network.forest(sample.z)[0]
    network.forest.fit_trend(residuals._replace(weight=residuals.weight * sample.keep), sample.z)
    _keep_mean_flux(network, sample, before)


def _fit_level(
    network: CompactNetwork, sample: Inputs, data: TrainingSet, region: str, pixels: np.ndarray
) -> None:
    inputs = data.read(pixels["row"])
    continua = network.decode(network.encode(inputs)) * inputs.scale[:, None]
    rest = pixels["rest"]
    continuum = np.array(
        [np.interp(r, network.rest_wave, c) for r, c in zip(rest, continua, strict=True)]
    )
    keep = np.take_along_axis(inputs.keep, np.searchsorted(EDGES, rest) - 1, 1)
    z = rest * (1 + inputs.z[:, None]) / LYA - 1
    with np.errstate(divide="ignore"):
        noise = 1 / (np.sqrt(pixels["ivar"] * (keep > 0.5)) * continuum)
    level = continuum_level(pixels["flux"] / continuum, noise, z)
    if level is not None:
        before = network.forest(sample.z)[0]
        network.forest.raise_level(region, np.log(level))
        _keep_mean_flux(network, sample, before)


def _keep_mean_flux(network: CompactNetwork, sample: Inputs, old_depth: np.ndarray) -> None:
    """After the forest's law has changed, move the continuum so that the flux stays put."""
    weight = sample.weight[:, :FOREST_BINS]
    weight = weight / (weight + 10) + 1e-6
    change = network.forest(sample.z)[0] - old_depth
    network.decoder.mean[:FOREST_BINS] += (weight * change).sum(axis=0) / weight.sum(axis=0)
    network.decoder.changed()
