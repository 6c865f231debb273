"""The verdict buttons, and the notes, which are saved as they are made."""

import hashlib
from dataclasses import replace

from fiberscope.dashboard.inspect.navigator import token
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.labels.label import BLANK, CLASSES, MAX_COMMENT
from fiberscope.labels.schemes import DEFAULT

_GRADES = {
    "": "No quality grade",
    "0": "Quality 0: no signal",
    "1": "Quality 1: unlikely",
    "2": "Quality 2: possible",
    "3": "Quality 3: probable",
    "4": "Quality 4: confident",
}

_TEMPLATE = """
<form id="form{{ identity }}" data-keys="Notes, saved as you make them" aria-label="Label"
  autocomplete="off" {% if name %}data-spectrum="{{ name }}"{% endif %}
  data-inspector="{{ inspector }}">
<fieldset {{ "disabled" if not name }}>
  <div class="bar verdicts {{ 'other' if not usual }}" data-keys="Label"
    data-first>
    {% for each in scheme.buttons %}
    <button type="button" class="verdict" style="--verdict: {{ each.css }}" data-action="label"
      title="{{ each.name }}{{ ': ' ~ each.meaning if each.meaning and not usual }}"
      data-verdict="{{ each.name }}" data-key="{{ each.key }}"
      aria-pressed="{{ (each.name == label.verdict) | lower }}">
      <kbd aria-hidden="true">{{ each.key | upper }}</kbd>
      {{- each.meaning if each.name == each.key and each.meaning else each.name }}</button>
    {% endfor %}
  </div>
  <div class="notes">
    <span class="tags">
      {% for tag, key in tags.items() %}
      <label class="tag" title="{{ 'Key ' ~ key | upper if key }}"><input type="checkbox" name="tag"
        value="{{ tag }}" {% if key %}data-key="{{ key }}"{% endif %}
        {{ "checked" if tag in label.tags }}>{{ tag | replace("_", " ") }}</label>
      {% endfor %}
      {% for tag in bulk %}
      <span class="tag bulk" title="Put on a whole selection with Tag all">{{ tag }}</span>
      {% endfor %}
    </span>
    <input name="own_tags" data-key="t" aria-label="Other tags" placeholder="Other tags"
      value="{{ own | join(', ') }}" list="known-tags" maxlength="1000">
    <datalist id="known-tags">
      {% for tag in known %}<option>{{ tag }}</option>{% endfor %}
    </datalist>
  </div>
  {# Tab leads from each text to another field, as letters on a button would be verdicts. #}
  <textarea name="comment" data-key="c" aria-label="Comment" placeholder="Comment" rows="1"
    maxlength="{{ longest }}">{{ label.comment }}</textarea>
  <div class="bar corrections">
    <input name="z" data-key="v" aria-label="Corrected redshift" placeholder="Correct z"
      inputmode="decimal" value="{{ '' if label.z is none else label.z }}">
    <button type="button" class="quiet icon" data-copy="trial-z" data-key="Z" tabindex="-1"
      aria-label="Use the trial redshift" title="Take the trial redshift as correct">↧</button>
    <select name="spectype" data-key="y" aria-label="Corrected class">
      <option value="">Correct class</option>
      {% for name in classes %}
      <option {{ "selected" if name == label.spectype }}>{{ name }}</option>
      {% endfor %}
    </select>
    {% if usual %}
    <button type="button" popovertarget="grades" class="{{ 'set' if quality }}"
      title="prospect's grade of the redshift">Quality {{ quality or "▾" }}</button>
    <span id="grades" class="menu" popover role="radiogroup" aria-label="Quality">
      {% for grade, hint in grades.items() %}
      <label><input type="radio" name="quality" value="{{ grade }}" title="{{ hint }}"
        data-key="{{ grade or '-' }}" {{ "checked" if grade == quality }}>{{ hint }}</label>
      {% endfor %}
    </span>
    {% endif %}
  </div>
  <button hidden></button>
</fieldset>
</form>
"""
_SAVED = """
{% if unsaved %}<span class="failed">Not saved: {{ unsaved }}</span>
{% elif noted %}<span>✓ Notes saved</span>{% endif %}
"""


class LabelForm(View):
    name = "label"
    area = "label"
    frame = """
    <div data-slot="label"></div>
    <div class="bar outcome" data-keys="Label">
      <span data-slot="scheme-menu"></span>
      <button class="quiet" data-action="undo" data-key="u" title="Undo the last label or note">
        <kbd aria-hidden="true">U</kbd>Undo</button>
      <span class="muted" role="status" aria-label="Last saved" data-slot="status"></span>
      <span class="typing">The keys go to this field. Enter or Esc gives them back</span>
    </div>
    <div class="saved" role="status" aria-label="Notes">
      <span data-slot="saved"></span><span class="editing">Not saved yet</span>
    </div>
    """

    @draws("current", "label", "bulk_tags")
    def form(self, state: State) -> Update:
        spectrum, label = self.navigator.spectrum(state), state.label or BLANK
        # A spectrum that cannot be seen cannot be judged.
        name = token(spectrum.observation) if spectrum and spectrum.spectra is not None else ""
        scheme, kind = self.navigator.scheme, spectrum and spectrum.get("KIND")
        tags = dict(scheme.tags)
        if kind and scheme is DEFAULT:
            tags.setdefault(kind, "")
        used = {tag for each in state.labels.of.values() for tag in each.tags}
        return self.fill(
            _TEMPLATE,
            name=name,
            identity=hashlib.sha256(name.encode()).hexdigest()[:12],
            inspector=self.navigator.session.inspector,
            label=label,
            tags=tags,
            own=[tag for tag in label.tags if tag not in tags],
            bulk=state.bulk_tags,
            known=sorted(used - set(tags))[:200],
            scheme=scheme,
            usual=scheme is DEFAULT,
            classes=CLASSES,
            grades=_GRADES,
            quality="" if label.quality is None else str(label.quality),
            longest=MAX_COMMENT,
        )

    @draws("status", "label", "unsaved")
    def status(self, state: State) -> Update:
        noted = replace(state.label or BLANK, verdict=None) != BLANK
        return Update(
            html={
                "status": render("{{ text }}", text=state.status),
                "saved": render(_SAVED, unsaved=state.unsaved, noted=noted),
            }
        )
