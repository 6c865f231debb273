"""Every number that was chosen for the detector, with its unit and source. A scan stores them."""

from dataclasses import dataclass, field, fields
from typing import Any

_CHOICE = "a convention, or a budget of time"
_PHYSICS = "astrophysics or statistics"
_TUNED = "tuned on simulated tiles, and on faults planted in 1,000 DESI DR1 stars"
_REAL = "set by eye on real DESI and SDSS spectra"


def _set(value: float, unit: str, source: str, meaning: str) -> Any:
    return field(default=value, metadata={"unit": unit, "source": source, "meaning": meaning})


# fmt: off
@dataclass(frozen=True)
class Constants:
    """A level is a spectrum's flux, or for a faint one a multiple of its noise."""

    threshold: float = _set(5.5, "SCORE", _CHOICE, "Of CANDIDATE: one false alarm in 560")
    suspect: float = _set(2.5, "SCORE", _TUNED, "Enough to count toward a shared fault")
    freedom: int = _set(30, "degrees", _PHYSICS, "Of Student's t: about half the number of peers")
    naming: float = _set(0.4, "of SCORE", _TUNED, "At which a more specific check names the fault")

    peers: int = _set(60, "spectra", _TUNED, "Like spectra; thrice as many of like S/N")
    fewest: int = _set(20, "spectra", _CHOICE, "Of a class, for it to be modelled")
    nature_quantile: float = _set(0.93, "", _TUNED, "Of like spectra, that sets the scatter")
    noise_quantile: float = _set(0.85, "", _REAL, "The same for noise, whose faults come in lots")
    reduction_quantile: float = _set(0.68, "", _PHYSICS, "The same for those of like S/N: 1σ")
    noise_level: float = _set(2, "σ of a pixel", _TUNED, "The level of a source with no light")
    least_share: float = _set(0.015, "of the level", _TUNED, "The least scatter of any measure")
    unlearned_share: float = _set(0.06, "of the level", _REAL, "The scatter with too few peers")
    most_share: float = _set(0.12, "of the level", _CHOICE, "The most that a reduction may leave")
    pedestal: float = _set(0.045, "σ of a pixel", _REAL, "The error of the zero of flux")
    worth_a_look: float = _set(4, "σ", _CHOICE, "Below which a departure is not examined")

    bin_width: float = _set(0.003, "ln λ", _CHOICE, "Of the model's bins: 900 km/s")
    factors: int = _set(8, "", _TUNED, "Of a class's model, beside its mean")
    training: int = _set(400_000, "bins", _CHOICE, "Of the spectra that a class is learned from")
    stiffness: float = _set(100, "level⁻²", _TUNED, "Holds the factors at zero where data are few")
    fidelity: float = _set(0.06, "of the level", _TUNED, "No fit takes the flux to be more exact")
    outlier: float = _set(2.5, "σ", _TUNED, "Beyond which a bin or a pixel counts for less")
    rarest: float = _set(6, "σ", _TUNED, "The length of amplitudes at the edge of a class")
    forest: float = _set(0.35, "of the level", _PHYSICS, "The scatter of a bin in the Lyα forest")
    refits: float = _set(0.04, "of the batch", _CHOICE, "The worst fits, which try other redshifts")
    model_error: float = _set(0.02, "of the level", _TUNED, "The least; a quasar's is unlearned")
    plenty: int = _set(1000, "spectra", _TUNED, "Of a class; with fewer, its model errs more")
    feature: float = _set(0.35, "of its height", _TUNED, "The error of a model's sharp feature")
    resolved: float = _set(130, "km/s", _PHYSICS, "The least σ of a quasar's Lyα")
    line_zone: float = _set(2000, "km/s", _PHYSICS, "Around a broad line, which may be any height")
    second_departure: float = _set(4, "σ", _TUNED, "Beyond which it marks the object as rare")

    sky_line: float = _set(0.5, "of the variance", _REAL, "That the sky makes, on a sky line")
    ringing: float = _set(4, "", _REAL, "Distrust of peaks on sky lines, per excess χ² there")
    troughs: float = _set(10, "per unit of skew", _TUNED, "The share of scatter that lines make")
    star_speed: float = _set(300, "km/s", _PHYSICS, "Between two stars that share their lines")
    quiet: float = _set(0.2, "ln", _REAL, "How the errors' accuracy varies along a spectrum")
    join_reach: float = _set(0.04, "ln λ", _TUNED, "On each side of a join; and three times that")
    join_slope: float = _set(0.3, "level per ln λ", _TUNED, "The model's error across a join")

    peak: float = _set(4.5, "σ", _PHYSICS, "The least narrow peak: rare in 8,000 pixels of noise")
    noise_peak: float = _set(2.3, "σ", _PHYSICS, "The usual highest box in a block of noise")
    envelope: float = _set(0.4, "of their height", _TUNED, "The scatter of gaps between absorption")
    line_tolerance: float = _set(150, "km/s", _PHYSICS, "Of a narrow line from a galaxy's redshift")
    unlisted: float = _set(0.005, "of the brightest", _REAL, "The scatter from unlisted lines")
    companion: float = _set(0.7, "of its S/N", _TUNED, "The second line that a minor line needs")
    wrong_redshift: float = _set(0.02, "", _PHYSICS, "The chance of one, if nothing confirms it")
    second_galaxy: float = _set(3e-4, "", _PHYSICS, "The chance of another's lines in the fiber")
    decisive: float = _set(16, "χ²", _PHYSICS, "The difference that settles a choice: 4σ")

    chance: float = _set(0.01, "of spectra", _TUNED, "Suspects by chance; up to five times that")
    run_share: float = _set(0.7, "of its fibers", _TUNED, "Suspects in a run with a shared fault")
    petal_share: float = _set(0.15, "of its fibers", _TUNED, "The same in a petal, at the least")
    finding_odds: float = _set(16, "ln", _CHOICE, "Against chance, for a shared fault")

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """By name: value, unit, source and meaning."""
        return {f.name: {"value": getattr(self, f.name), **f.metadata} for f in fields(self)}
# fmt: on


CONSTANTS = Constants()
