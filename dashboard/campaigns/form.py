"""The form that starts a campaign."""

import tempfile
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import panel as pn
from panel.widgets import CheckBoxGroup, FileInput, IntInput, RadioButtonGroup, Select, TextInput

from fiberscope.campaigns import samples
from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.dashboard.campaigns.parts import Outcome, button, group, navigator, styled, text
from fiberscope.dashboard.runtime.selections import held
from fiberscope.dashboard.runtime.session import Session
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.campaign import POPULATIONS, Campaign, Sample, same_person
from fiberscope.labels.schemes import make_scheme

MAX_UPLOAD_BYTES = 20 * 2**20  # upload.js holds to the same

# Each way to choose a sample, with its title and its use; and the fields that each needs.
_WAYS = {
    "random": "Random draw\nThe narrowest interval for the whole catalogue.",
    "stratified": "Stratified draw\nAs many from each group, to compare them.",
    "random_tiles": "Random tiles\nWhole tiles of each program, as in the DR2 paper.",
    "tiles": "Named tiles\nEvery candidate of the tiles that you list by number.",
    "list": "Uploaded list\nA file of your own TARGETIDs. Speaks for them only.",
}
_DRAW = "of", "production", "program", "survey", "seed", "where"
_FIELDS = {
    "random": ("size", *_DRAW),
    "stratified": ("size", "by", *_DRAW),
    "random_tiles": ("count", *_DRAW),
    "tiles": ("tiles", "of", "production", "where"),
    "list": ("file",),
}
_ANY = _OWN = "*"
_COUNTS = {"candidates": "CANDIDATES", "fof": "FOF_CANDIDATES", "all": "SPECTRA"}

_HEADING = """<h1>New campaign</h1><p class="muted">A team labels a fixed sample, blind to each
other. The result is a fraction with its interval, and a table for the paper.</p>"""
_HINT = """<p class="muted">{{ note }} For a lasso, select on the map of
<a href="inspect">Inspect</a> or <a href="quasars">Quasars</a>, then choose “Start a campaign on it”
in the selection's menu.</p>"""
_LEAD = """<p class="muted">You, {{ me }}, will lead: only you see everyone's labels, settle
conflicts and unblind.</p>"""


class CampaignForm(pn.viewable.Viewer):
    """Starts the campaign that it describes, led by the visitor."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._outcome, self._address = session, Outcome(), navigator()
        self._counted = session.workspace.counted()
        self._selection = held(session.arguments.get("selection", ""))
        ways = {title: way for way, title in _WAYS.items()}
        if self._selection is not None:
            use = f"{len(self._selection):,} spectra from the map. Speaks for them only."
            ways = {f"Your selection\n{use}": "selection"} | ways
        elif "selection" in session.arguments:
            self._outcome.say(
                "That selection is no longer held: make it again on the map.", "alert"
            )
        self._way = RadioButtonGroup(options=ways, sizing_mode="stretch_width", **styled("ways"))
        self._fields = self._sample_fields()
        # The lead sees everyone's labels, so inspects only if the others are too few.
        accounts = Accounts(session.store.database).names()
        others = [name for name in accounts if not same_person(name, session.inspector)]
        team = ", ".join(others if len(others) > 1 else accounts) or session.inspector
        self._team = TextInput(
            label="Inspectors, separated by commas", value=team, **styled("wide")
        )
        self._views = IntInput(
            label="Inspectors per spectrum", value=None, placeholder="2 in a team", **styled()
        )
        self._hide = CheckBoxGroup(  # unlike a Checkbox, it takes a click on its words
            options=["Hide the score, and the fault it names, from the inspectors"],
            **styled("ticks"),
        )
        unused = (n for k in count(1) if not session.store.find_campaign(n := f"campaign-{k}"))
        self._name = TextInput(label="Name", value=next(unused), max_length=100, **styled("wide"))
        schemes = {f"{s.name}: {', '.join(s.names)}": s.name for s in session.store.schemes()}
        self._scheme = Select(
            label="Classes", options=schemes | {"Your own…": _OWN}, **styled("long")
        )
        self._classes = TextInput(
            label="Your classes, separated by commas",
            placeholder="Disk, Elliptical, Merger",
            max_length=2000,
            **styled("wide"),
        )
        self._scheme.param.watch(self._show_fields, "value")
        self._way.param.watch(self._show_fields, "value")
        self._show_fields()

    def __panel__(self) -> pn.Column:
        start = button("Start campaign", color="primary")
        start.js_on_click(code="fiberscope.keepName()")
        self._outcome.on_click(start, self._create, self._open)
        fields, hint = group("fields", *self._fields.values()), text(_HINT, note=self._counted.note)
        team, lead = (
            group("fields", self._team, self._views),
            text(_LEAD, me=self._session.inspector),
        )
        return group(
            "new",
            group("over", self._outcome.pane),  # below the button it would be off a laptop's screen
            text(_HEADING, "title"),
            group("box", text("<h2>Sample</h2>"), self._way, fields, hint),
            group("box", text("<h2>Team</h2>"), team, self._hide, lead),
            group("box", group("fields", self._scheme, self._classes, self._name, start)),
            self._address,
        )

    def _sample_fields(self) -> dict[str, Any]:
        batches = self._counted.batches
        totals = {of: int(batches[column].sum()) for of, column in _COUNTS.items()}
        pools = {f"{POPULATIONS[of]} ({total:,})": of for of, total in totals.items()}
        tiles = ", ".join(map(str, batches["TILEID"].dropna().unique()[:3]))
        upload = (
            f"A table with TARGETID: CSV, FITS, Parquet or xlsx, up to {MAX_UPLOAD_BYTES >> 20} MB"
        )
        fields = {
            "size": IntInput(
                label="Spectra", value=min(150, totals["candidates"] or 150), **styled()
            ),
            "by": Select(label="Stratify by", options=list(samples.STRATA), **styled()),
            "count": IntInput(label="Tiles per program", value=3, **styled()),
            "tiles": TextInput(label="Tiles", placeholder=tiles, **styled("wide")),
            "file": group(
                "wide", text("<small>{{ upload }}</small>", upload=upload), FileInput(**styled())
            ),
            "of": Select(label="From", options=pools, **styled("long")),
        }
        for name in ("production", "program", "survey"):
            if len(values := sorted(batches[name.upper()].dropna().unique())) > 1:
                options = {"any": _ANY} | {value or "(unnamed)": value for value in values}
                fields[name] = Select(label=name.title(), options=options, **styled())
        fields["seed"] = IntInput(label="Seed", value=0, **styled())
        example = "bal_probability > 0.9"
        fields["where"] = TextInput(label="Only where", placeholder=example, **styled("wide"))
        return fields

    def _show_fields(self, *_events: Any) -> None:
        for name, field in self._fields.items():
            field.visible = name in _FIELDS.get(self._way.value, ())
        self._classes.visible = self._scheme.value == _OWN

    def _create(self) -> Campaign:
        name, scheme = self._name.value or "", self._scheme.value
        if scheme == _OWN:
            scheme = make_scheme(name, self._classes.value or "")
        return create_campaign(
            self._session.store,
            name,
            self._sample(),
            lead=self._session.inspector,
            inspectors=(self._team.value or "").split(","),
            views=self._views.value,
            scheme=scheme,
            hide_score=bool(self._hide.value),
        )

    async def _open(self, campaign: Campaign) -> None:
        self._address.value = "campaigns?" + urlencode({"campaign": campaign.name})

    def _sample(self) -> Sample:
        session, workspace, way = self._session, self._session.workspace, self._way.value
        if way == "selection":
            return samples.selection_sample(self._selection)
        if way == "list":
            return self._uploaded(self._fields["file"][1])
        given = {name: field.value for name, field in self._fields.items() if field.visible}
        limits = {n: given[n] for n in samples.Population._fields if given.get(n, _ANY) != _ANY}
        scheme = None if self._scheme.value == _OWN else self._scheme.value
        who = {"store": session.store, "seen_by": session.inspector, "scheme": scheme}
        pool = samples.Population(**limits, asked_by=who)
        size, seed = given.get("size") or given.get("count") or 0, given.get("seed") or 0
        if way == "random":
            return samples.random_sample(workspace, size, pool, seed=seed)
        if way == "stratified":
            return samples.stratified_sample(workspace, size, given["by"], pool, seed=seed)
        if way == "random_tiles":
            return samples.random_tile_sample(workspace, size, pool, seed=seed)
        return samples.tile_sample(workspace, given["tiles"].replace(",", " ").split(), pool)

    def _uploaded(self, upload: FileInput) -> Sample:
        if not upload.value or len(upload.value) > MAX_UPLOAD_BYTES:
            raise InputError(f"Choose a file with TARGETID, of up to {MAX_UPLOAD_BYTES >> 20} MB")
        name, known = str(upload.filename), (".fits", ".fit", ".parquet", ".xlsx", ".fits.gz")
        suffix = next((suffix for suffix in known if name.lower().endswith(suffix)), ".csv")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"upload{suffix}")  # the browser's name for it is not to be trusted
            path.write_bytes(upload.value)
            try:
                return samples.list_sample(self._session.workspace, path)
            except InputError as error:
                raise InputError(str(error).replace(str(path), name[:100])) from None
