"""The verdict buttons, and the notes that are saved with a verdict."""

import hashlib

from fiberscope.dashboard.inspect.navigator import token
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.labels.label import CLASSES, MAX_COMMENT, VERDICTS, Label

TAG_KEYS = {
    "arm_step": "q",
    "z_emission": "w",
    "negative_blue": "e",
    "BAL": "b",
    "DLA": "l",
    "wrong redshift": "r",
    "rare object": "o",
}
_GRADES = {
    "": "No quality grade",
    "0": "Quality 0: no signal",
    "1": "Quality 1: unlikely",
    "2": "Quality 2: possible",
    "3": "Quality 3: probable",
    "4": "Quality 4: confident",
}

_TEMPLATE = """
<form id="form{{ identity }}" data-submit="note" data-keys="Notes, saved with the label"
  aria-label="Label" autocomplete="off" {% if name %}data-spectrum="{{ name }}"{% endif %}>
<fieldset {{ "disabled" if not name }}>
  <div class="bar verdicts" data-keys="Label">
    {% for verdict in verdicts %}
    <button type="button" class="verdict {{ verdict }}" data-action="label" title="{{ verdict }}"
      data-verdict="{{ verdict }}" data-key="{{ 'asd'[loop.index0] }}"
      aria-pressed="{{ (verdict == label.verdict) | lower }}">
      <kbd aria-hidden="true">{{ "ASD"[loop.index0] }}</kbd>{{ verdict }}</button>
    {% endfor %}
  </div>
  <div class="bar corrections">
    <input name="z" data-key="v" aria-label="Corrected redshift" placeholder="Correct z"
      inputmode="decimal" value="{{ '' if label.z is none else label.z }}">
    <button type="button" class="quiet icon" data-copy="trial-z" data-key="Z"
      aria-label="Use the trial redshift" title="Take the trial redshift as correct">↧</button>
    <select name="spectype" data-key="y" aria-label="Corrected class">
      <option value="">Class</option>
      {% for name in classes %}
      <option {{ "selected" if name == label.spectype }}>{{ name }}</option>
      {% endfor %}
    </select>
    <span class="grades" role="radiogroup" aria-label="Quality"><small>Quality</small>
      {% for grade, hint in grades.items() %}
      <label class="tag"><input type="radio" name="quality" value="{{ grade }}" title="{{ hint }}"
        aria-label="{{ hint }}" data-key="{{ grade or '-' }}" {{ "checked" if grade == quality }}>
        {{- grade or "–" }}</label>
      {% endfor %}
    </span>
  </div>
  <div class="bar notes">
    <span class="tags">
      {% for tag, key in tags.items() %}
      <label class="tag" title="{{ 'Key ' ~ key | upper if key }}"><input type="checkbox" name="tag"
        value="{{ tag }}" {% if key %}data-key="{{ key }}"{% endif %}
        {{ "checked" if tag in label.tags }}>{{ tag | replace("_", " ") }}</label>
      {% endfor %}
    </span>
    <input name="own_tags" data-key="t" aria-label="Other tags" placeholder="Other tags"
      list="known-tags" maxlength="1000">
    <datalist id="known-tags">
      {% for tag in known %}<option>{{ tag }}</option>{% endfor %}
    </datalist>
    <textarea class="grow" name="comment" data-key="c" aria-label="Comment" placeholder="Comment"
      rows="1" maxlength="{{ longest }}">{{ label.comment }}</textarea>
    <button hidden></button>
  </div>
</fieldset>
</form>
"""


class LabelForm(View):
    name = "label"
    area = "label"
    frame = """
    <div data-slot="label"></div>
    <div class="bar outcome" data-keys="Label">
      <button class="quiet" data-action="undo" data-key="u" title="Undo the last label">
        <kbd aria-hidden="true">U</kbd>Undo</button>
      <span class="line muted" role="status" aria-label="Last saved" data-slot="status"></span>
    </div>
    """

    @draws("current", "label")
    def form(self, state: State) -> Update:
        spectrum, label = self.navigator.spectrum(state), state.label or Label()
        # A spectrum that cannot be seen cannot be judged.
        name = token(spectrum.observation) if spectrum and spectrum.spectra is not None else ""
        extra = [*filter(None, [spectrum and spectrum.get("KIND")]), *label.tags]
        used = {tag for each in state.labels.of.values() for tag in each.tags}
        return self.fill(
            _TEMPLATE,
            name=name,
            identity=hashlib.sha256(
                repr((name, label, self.navigator.session.inspector)).encode()
            ).hexdigest()[:12],
            label=label,
            tags=TAG_KEYS | {tag: "" for tag in extra if tag not in TAG_KEYS},
            known=sorted(used - set(TAG_KEYS))[:200],
            verdicts=VERDICTS,
            classes=CLASSES,
            grades=_GRADES,
            quality="" if label.quality is None else str(label.quality),
            longest=MAX_COMMENT,
        )

    @draws("status")
    def status(self, state: State) -> Update:
        return Update(html={"status": render("{{ text }}", text=state.status)})
