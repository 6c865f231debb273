"""The controls under the spectrum. The menu of layers is also its legend."""

from typing import Any

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.plot.curves import PLOTS
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.layers import LAYERS
from fiberscope.errors import InputError
from fiberscope.io.redrock_fits import redrock_fits

SMOOTHINGS = (0, 1, 2, 4, 6, 10, 15, 20, 30)  # Å

_TEMPLATE = """
{% macro toggle(name, title, key, hint, colour="") %}
<button class="quiet {{ 'absent' if name in absent }}" data-action="toggle" data-layer="{{ name }}"
  data-key="{{ key }}" aria-pressed="{{ (name in state.layers) | lower }}"
  title="{{ hint }}{{ '. ' ~ absent[name] if name in absent }}">
  <i style="{{ 'background: var(--%s)' % colour if colour }}"></i>{{ title }}</button>
{%- endmacro %}
<div class="bar" role="toolbar" aria-label="Spectrum controls" data-keys="Spectrum">
  <button class="quiet" popovertarget="layers" title="What is drawn">Layers ▾</button>
  <div id="layers" class="menu" popover role="dialog" aria-label="Layers" data-keys="Layers">
    {% for name, layer in layers.items() %}{{ toggle(name, *layer) }}{% endfor %}
    <button role="menuitem" data-action="next_fit" data-key="@"
      title="Try redrock's next-best redshift">Redrock's next fit</button>
  </div>
  <select name="plot" data-action="set" aria-label="Plot">
    {% for name, title in plots.items() %}
    <option value="{{ name }}" {{ "selected" if name == state["plot"] }}>{{ title }}</option>
    {% endfor %}
  </select>
  <button hidden data-action="plot" data-key="p" title="Flux, flux / continuum, residuals"></button>
  <label>Smooth <input type="range" name="smooth" data-action="set" min="0" max="30"
    value="{{ state.smoothing }}" title="Gaussian σ, weighted by inverse variance"></label>
  <output class="muted">{{ "%g Å" % state.smoothing }}</output>
  <button hidden data-action="smooth" data-by="-1" data-key="[" title="Smooth less"></button>
  <button hidden data-action="smooth" data-by="1" data-key="]" title="Smooth more"></button>
  <label>z <input id="trial-z" name="z" data-action="set" data-key="z" inputmode="decimal"
    aria-label="Trial redshift" autocomplete="off" value="{{ '{:z.4f}'.format(z) }}"></label>
  {% if suggested %}
  <button class="link" data-action="set" data-z="{{ '%.4f' % suggested }}" data-key="!"
    title="Try the redshift at which the quasar model fits">Try {{ "%.3f" % suggested }}</button>
  {% elif refit.FIT_CHI2 %}
  <span class="muted" role="status" aria-label="Refit"
    title="Reduced χ² of the continuum at this redshift">
    χ² {{ "%.2f" % refit.FIT_CHI2 }}{{ ", no fit" if not refit.FIT_OK }}</span>
  {% endif %}
  <input class="grow" type="range" name="z" data-action="set" min="0" step="0.001"
    max="{{ 5 if z <= 5 else 20 }}" value="{{ '%.3f' % z }}" aria-label="Redshift slider">
  {% for by, key, hint in [(-0.0002, ",", "Lower z a little"), (0.0002, ".", "Raise z a little"),
    (-0.005, "<", "Lower z"), (0.005, ">", "Raise z")] %}
  <button hidden data-action="nudge" data-by="{{ by }}" data-key="{{ key }}" data-repeats
    title="{{ hint }}"></button>
  {% endfor %}
  <button class="quiet icon" data-action="set" data-z="" data-key="="
    {{ "disabled" if not state["z"] }}
    aria-label="Reset z" title="Back to the catalogue's redshift">↺</button>
  {{ toggle("rest", "Rest frame", "R", "Rest or observed frame") }}
  <button class="quiet" data-action="zoom" data-key="h"
    title="Whole spectrum (drag or scroll to zoom)">Unzoom</button>
  <button class="quiet icon" data-whole-window data-key="Space" aria-label="Whole window"
    title="Give the spectrum the whole window, or take it back">⤢</button>
</div>
"""


class SpectrumControls(View):
    name = "controls"
    area = "spectrum"

    def on_toggle(self, state: State, layer: str) -> State:
        return self.navigator.change(
            state, layers=",".join(sorted(state.layers ^ {layer})) or "none"
        )

    def on_plot(self, state: State) -> State:
        names = list(PLOTS)
        following = dict(zip(names, names[1:] + names[:1], strict=True))
        return self.navigator.change(
            state, plot=following.get(state.options.get("plot", ""), names[1])
        )

    def on_smooth(self, state: State, by: str) -> State:
        further = [s for s in SMOOTHINGS[:: int(by)] if (s - state.smoothing) * int(by) > 0]
        return self.navigator.change(state, smooth=str(further[0])) if further else state

    def on_nudge(self, state: State, by: str) -> State:
        """Move the trial redshift by a step in ln(1 + z), which looks the same at any z."""
        z = self._redshift(state)
        return self.navigator.change(state, z=f"{max(z + float(by) * (1 + z), -0.1):z.4f}")

    def on_next_fit(self, state: State) -> State:
        """Make the next of redrock's fits the trial redshift; after the last, the best again."""
        spectrum = self.navigator.spectrum(state)
        if spectrum is None or spectrum.spectra is None:
            return state
        try:
            source = self.navigator.workspace.source(spectrum.row)
            fits = redrock_fits(source, spectrum.observation.targetid)
        except InputError as error:
            return state.but(status=str(error))
        trials = [f"{fit.z:.8f}" for fit in fits]
        number = ((trials.index(state["z"]) if state["z"] in trials else 0) + 1) % len(fits)
        fit = fits[number]
        kind = f"{fit.spectype} {fit.subtype}".strip()
        status = f"Redrock's fit {number + 1} of {len(fits)}: {kind}, Δχ² {fit.deltachi2:,.1f}"
        return self.navigator.change(state, z=trials[number]).but(status=status)

    @draws("current", "plot", "layers", "smooth", "z")
    def switches(self, state: State) -> Update:
        absent, trial = {}, state.options.get("z", "")
        offers: dict[str, Any] = {"suggested": None, "refit": {"FIT_CHI2": None}}
        if (spectrum := self.navigator.spectrum(state)) and spectrum.spectra is not None:
            if "model" in state.layers and isinstance(spectrum.model, str):
                absent["model"] = spectrum.model
            shown = spectrum.refitted(trial)
            if isinstance(shown.continuum, str):
                absent |= dict.fromkeys(["continuum", "flagged", "absorbers"], shown.continuum)
            if not trial:
                offers["suggested"] = spectrum.get("Z_SUGGESTED")
            elif shown is not spectrum:
                offers["refit"] = shown.row
        z = self._redshift(state)
        return self.fill(
            _TEMPLATE, state=state, layers=LAYERS, plots=PLOTS, absent=absent, z=z, **offers
        )

    def _redshift(self, state: State) -> float:
        spectrum = self.navigator.spectrum(state)
        return spectrum.redshift(state.options.get("z", "")) if spectrum else 0.0
