"""The moves from one state of the Inspect and Quasars screens to the next."""

import json
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.campaigns import campaigns
from fiberscope.columns import COLUMNS
from fiberscope.dashboard.inspect import asking, queues, rankings
from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum, SpectrumCache
from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.campaign import Campaign
from fiberscope.scanning.behind import problems_of
from fiberscope.scanning.progress import read_progress
from fiberscope.selecting.fields import Fields, Kind
from fiberscope.spectra import KEY, Observation
from fiberscope.viewing.points import Points

_FOLLOWED = 500_000  # points; reading more again at each new scan would hold the page up
# Whoever gives one of these means all such spectra, candidates or not.
_PARTICULAR = {"fiber", "zwarn", "spectype", *url.LISTED, *url.SELECTION}


class Basis(NamedTuple):
    """What a queue was made from. `votes` is the store's version, where the queue is conflicts."""

    scans: object
    blinding: Blinding
    campaign: Campaign | None
    votes: int


class Elsewhere(Exception):
    """What was asked for is on another page, whose address is the argument."""


def token(observation: Observation) -> str:
    """An observation as text for the browser, whose numbers cannot hold a TARGETID."""
    return json.dumps(list(map(str, observation)))


def from_token(text: str) -> Observation:
    production, batch, targetid, slot = json.loads(text)
    return Observation(production, batch, int(targetid), int(slot))


class Navigator:
    """Makes the next `State`. Its `on_NAME` methods are actions of the page.

    Args:
        session: The visitor.
        kind: "inspect" or "quasars".
    """

    def __init__(self, session: Session, kind: str) -> None:
        self.session, self.workspace, self.kind = session, session.workspace, kind
        name = session.arguments.get("campaign") if kind == "inspect" else None
        self.campaign = session.store.campaign(name) if name else None
        self.settling = bool(self.campaign and session.arguments.get("conflicts"))
        self._roams = kind == "inspect" and not self.campaign  # can show any spectra
        asked = None
        if not self.campaign:  # whoever comes back finds their classes, and so their work
            asked = session.arguments.get("scheme") or session.store.last_scheme(session.inspector)
        self.scheme = session.store.scheme(asked, name)
        self.spectra = SpectrumCache(self.workspace)

    @property
    def blind(self) -> bool:
        """Whether this is the queue of a campaign that hides the score: even from its lead."""
        campaign = self.campaign
        return bool(campaign and campaign.hide_score and campaign.blind and not self.settling)

    def fields(self) -> Fields:
        """All the columns that this visitor may name, as they stand now."""
        session, scheme = self.session, self.scheme.name
        return Fields(self.workspace, store=session.store, seen_by=session.inspector, scheme=scheme)

    def spectrum(self, state: State) -> LoadedSpectrum | None:
        return self.spectra.get(state.current) if state.current else None

    def blank(self) -> State:
        """A screen with no spectra, which keeps the URL as it came."""
        nothing = Points(self.workspace, self.workspace.table(pd.DataFrame(columns=KEY)))
        arguments = self.session.arguments
        kept = {
            name: arguments[name] for name in (*url.SOURCE, "theme", "scheme") if name in arguments
        }
        return State(kept, nothing, Queue(np.empty(0, int)))

    def open(self, state: State) -> State:
        """The state that the page's URL describes."""
        options = url.tidy(self.session.arguments | {"scheme": self.scheme.name})
        named = {name: options.pop(name) for name in url.SPECTRUM if name in options}
        if self.campaign:
            allowed = {"campaign", "conflicts", *url.DISPLAY, *url.PER_SPECTRUM} - {"scheme"}
            options = {name: text for name, text in options.items() if name in allowed}
        elif self.kind == "quasars":
            options = url.tidy(options | dict.fromkeys(url.SOURCE, "") | {"map": queues.QUASAR_MAP})
        elif text := self.session.arguments.get("goto"):
            return self.on_goto(state.but(options=options), text)
        elif not set(options) & {*url.SOURCE, *url.QUEUE}:
            if "targetid" in named:
                return self.on_goto(state.but(options=options), named["targetid"])
            options |= queues.first_batch(self.workspace)
        state = self._load(state, options)
        if "targetid" not in named:
            return state
        try:
            state = self.show(state, self._find(state, named))
        except InputError as error:
            return state.but(problem=str(error))
        return state.but(
            options=dict(state.options) | {n: options[n] for n in url.PER_SPECTRUM if n in options}
        )

    def follow(self, state: State) -> State:
        """Take in new scans, and changes to campaigns, without moving from the spectrum shown."""
        old, new = state.basis, self._basis(state)
        problems = problems_of(self.workspace.path)
        state = state.but(progress=read_progress(self.workspace), scan_problems=problems)
        if new == old:
            return state
        self.campaign, blinding = new.campaign, state.labels.blinding
        before = self._row(state)
        self.spectra = SpectrumCache(self.workspace, lambda i: self.blind or blinding.hides(i))
        stale = old is None or old.blinding != blinding or before != self._row(state)
        state = state.but(basis=new, revision=state.revision + stale)
        if old is None or state.obstacle:
            try:
                return self.open(state)
            except InputError as error:
                return state.but(obstacle=str(error))
        if not stale and len(state.points) > _FOLLOWED:
            return state.but(status="There are new scans: reload the page to see them")
        fresh = self._load(state, dict(state.options))
        if (current := state.current) is None:
            return fresh
        state = state.but(left_out=fresh.left_out)
        if fresh.points is state.points:
            return state
        position = fresh.queue.position(fresh.points.rows_of([current]).get(current))
        if position is None and self.campaign and state.in_queue:
            state = state.but(problem="This spectrum has left your queue. J goes on with the rest")
        position = fresh.position if position is None else position
        if len({queues.axes_of(each.points, each.options) for each in (state, fresh)}) > 1:
            state = state.but(window=None)  # a new scan has brought a UMAP
        return state.but(points=fresh.points, queue=fresh.queue, position=position)

    def change(self, state: State, **changes: str) -> State:
        """Set options; an empty value removes one."""
        if self.campaign and set(changes) & {*url.SOURCE, *url.QUEUE}:
            raise InputError(
                "A campaign's queue is fixed. Choose Inspect in the header to leave it"
            )
        options = url.tidy({**state.options, **changes})
        moved = {name for name in url.KNOWN if options.get(name) != state.options.get(name)}
        if moved & set(url.QUEUE):
            options.pop("ranking", None)
        refiltered = queues.is_wide(options) and moved & {*url.FILTERS, "show"}
        if refiltered or moved & set(url.SOURCE) or changes.get("show") == "":
            return self._load(state, options)
        state = state.but(options=options)
        state = self.with_columns(state) if "colour" in moved else state
        return self.requeue(state) if moved & set(url.QUEUE) else state

    def requeue(self, state: State) -> State:
        """Make the queue afresh, and go to its first spectrum without a verdict."""
        state = state.but(queue=queues.make_queue(state.points, state.options))
        if state.options.keys() & {"where", "nearest", "sort"}:
            state = asking.answered(state, self.fields())
        if state["order"] == "labels":
            state = rankings.ranked(self.workspace, state)
        return self.at(state, int(state.done().argmin()) if len(state.queue) else 0)

    def at(self, state: State, position: int) -> State:
        position = max(0, min(position, len(state.queue) - 1))
        found = state.points.observations(state.queue.rows[position : position + 1])
        return self._onto(state.but(position=position), found[0] if found else None)

    def step(self, state: State, by: int) -> State:
        """Move along the queue, or back into it after stepping aside."""
        return self.at(state, state.position + by * state.in_queue)

    def onward(self, state: State) -> State:
        """After a verdict. From the end it goes to what is left, as a scan can reorder a queue."""
        if state.in_queue and state.position == len(state.queue) - 1:
            done = state.done()
            return state if done.all() else self.at(state, int(done.argmin()))
        return self.step(state, 1)

    def show(self, state: State, observation: Observation) -> State:
        """Go to a spectrum, in the queue or not."""
        row = state.points.rows_of([observation]).get(observation)
        position = state.queue.position(row)
        if position is not None:
            return self.at(state, position)
        if self.campaign:
            raise InputError(f"TARGETID {observation.targetid} is not in your campaign queue")
        return self._onto(state, observation)

    def on_set(self, state: State, **changes: str) -> State:
        return self.change(state, **changes)

    def on_dismiss(self, state: State) -> State:
        return state.but(outage="")

    def on_step(self, state: State, by: str) -> State:
        return self.step(state, int(by))

    def on_show(self, state: State, spectrum: str) -> State:
        return self.show(state, from_token(spectrum))

    def on_goto(self, state: State, goto: str) -> State:
        """Go to a tile, a batch, several TARGETIDs, a position, or one TARGETID.

        That one is shown on this map if it is here, else in its batch.
        """
        text, batches = goto.strip(), self.workspace.batches()
        tile = text.lower().removeprefix("tile").strip()
        for name, column, value in (("batch", "BATCH", text), ("tile", "TILEID", tile)):
            if value in set(map(str, batches[column])):
                return self.visit(state, **{name: value})
        if re.fullmatch(r"[-+]?\d{1,3}([, ]\d{3}){2,}", tile):  # digits in groups
            tile = re.sub("[, ]", "", tile)
        if re.search(r"[\s,;]", tile):
            return self.visit(state, search=text)
        found = self._find(state, {"targetid": str(url.whole_number(tile, "TARGETID or tile"))})
        if self._roams and not state.points.rows_of([found]):
            state = self.visit(state, batch=found.batch, production=found.production)
        return self.show(state, found)

    def with_columns(self, state: State) -> State:
        """Spell the map's free axes and colour as they are named, and give the points those."""
        options, points, known = dict(state.options), state.points, self.fields()
        wanted = []
        if (colour := options.get("colour", "")) and colour.upper() not in (*COLUMNS, "LABEL"):
            wanted = [field for field in known.listed if field.name.lower() == colour.lower()][:1]
            options["colour"] = wanted[0].name if wanted else colour
        for option in ("axes", "drawn_on"):
            if "," not in options.get(option, ""):
                continue
            fields = [known[name.strip()] for name in options[option].split(",", 1)]
            for field in fields:
                if field.kind not in (Kind.NUMBER, Kind.WHOLE):
                    raise InputError(
                        f"An axis needs numbers, and {field.name} is {field.kind.value}"
                    )
            options[option] = ",".join(field.name for field in fields)
            wanted += fields
        if lacking := [field for field in wanted if field.read and not points.has(field.name)]:
            keys = points.compact_keys(np.arange(len(points)))
            points = points.adding(known.values(lacking, keys))
        return state.but(options=options, points=points)

    def visit(self, state: State, **source: str) -> State:
        """Open another batch or map, leaving the filters and the selection behind."""
        kept = {name: text for name, text in state.options.items() if name in url.DISPLAY}
        if not self._roams:
            raise Elsewhere(f"inspect?{url.query(url.tidy(source))}")
        return self._load(state, url.tidy(kept | source))

    def _row(self, state: State) -> dict | None:
        return spectrum.row if (spectrum := self.spectrum(state)) else None

    def _basis(self, state: State) -> Basis:
        campaign = self.campaign and self.session.store.campaign(self.campaign.name)
        labels = state.labels
        return Basis(
            self.workspace.version(), labels.blinding, campaign, labels.version * self.settling
        )

    def _load(self, state: State, options: dict[str, str]) -> State:
        if self.campaign:
            queue_of = campaigns.conflict_queue if self.settling else campaigns.queue
            keys = queue_of(self.session.store, self.campaign.name, self.session.inspector)
            points = Points(self.workspace, keys)
        else:
            options = queues.name_batch(self.workspace, options)
            by_default = "show" not in options
            if by_default:
                narrowed = options.keys() & _PARTICULAR
                options["show"] = "all" if narrowed or self.kind == "quasars" else "candidates"
            points = queues.load_points(self.workspace, options, state.labels.blinding)
            if by_default and not points.passing(url.filters(options)).any():
                return self._load(state, options | {"show": "all"})
            state = state.but(left_out=queues.left_out(self.workspace, options))
        state = state.but(options=options, points=points, window=None, obstacle="")
        return self.requeue(self.with_columns(state))

    def _find(self, state: State, named: dict[str, str]) -> Observation:
        """The observation that the URL's options name, preferring one on the map."""
        targetid = int(named["targetid"])
        rows = np.flatnonzero(state.points.column("TARGETID") == targetid)
        found = state.points.observations(rows)
        if "in_batch" in named:
            place = named.get("in_production", ""), named["in_batch"]
            found = [each for each in found if each[:2] == place] or [
                each for each in self._anywhere(targetid) if each[:2] == place
            ]
        found = found or self._counted_first(self._anywhere(targetid)[::-1])
        if not found:
            raise InputError(
                f"No tile or TARGETID {targetid} has been scanned here. Spectra with a bad fiber "
                "status, and sky fibers, are not scanned"
            )
        return next((each for each in found if str(each.slot) == named.get("slot")), found[0])

    def _counted_first(self, found: list[Observation]) -> list[Observation]:
        left_out = set(self.workspace.counted().left_out[KEY[:2]].itertuples(False, None))
        return sorted(found, key=lambda each: each[:2] in left_out)

    def _anywhere(self, targetid: int) -> list[Observation]:
        return [
            Observation.of(row) for row in self.workspace.find([targetid], KEY).to_dict("records")
        ]

    def _onto(self, state: State, observation: Observation | None) -> State:
        if observation == state.current:
            return state
        options = {n: text for n, text in state.options.items() if n not in url.PER_SPECTRUM}
        return state.but(current=observation, options=options, zoom=(None, 0), unsaved="")
