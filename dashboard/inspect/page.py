"""Inspect: a map, a queue, the spectrum, its label and the tally. A new view is one more line."""

from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.screen import Screen
from fiberscope.dashboard.inspect.view import View
from fiberscope.dashboard.inspect.views import compare
from fiberscope.dashboard.inspect.views.alike import Alike
from fiberscope.dashboard.inspect.views.assignment import Assignment
from fiberscope.dashboard.inspect.views.export import Export
from fiberscope.dashboard.inspect.views.filter_box import FilterBox
from fiberscope.dashboard.inspect.views.gallery import Gallery
from fiberscope.dashboard.inspect.views.heading import Heading
from fiberscope.dashboard.inspect.views.label_form import LabelForm
from fiberscope.dashboard.inspect.views.map import MapView
from fiberscope.dashboard.inspect.views.map_controls import MapControls
from fiberscope.dashboard.inspect.views.opening import Opening
from fiberscope.dashboard.inspect.views.picker import Picker
from fiberscope.dashboard.inspect.views.queue import QueueView
from fiberscope.dashboard.inspect.views.schemes import Schemes
from fiberscope.dashboard.inspect.views.selection import Selection
from fiberscope.dashboard.inspect.views.spectrum import SpectrumPlot
from fiberscope.dashboard.inspect.views.spectrum_controls import SpectrumControls
from fiberscope.dashboard.inspect.views.table import Table
from fiberscope.dashboard.inspect.views.tally import TallyView
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import Layout

MAP_VIEWS: list[type[View]] = [Picker, Opening, MapControls, MapView, Selection, FilterBox, Alike]
VIEWS: list[type[View]] = [
    QueueView,
    Heading,
    SpectrumPlot,
    SpectrumControls,
    LabelForm,
    Schemes,
    compare.Neighbours,
    compare.Similar,
    compare.Observations,
    compare.Exposures,
    TallyView,
    Export,
]


def page(session: Session) -> Layout:
    navigator = Navigator(session, "inspect")
    # A map would give the scores away, and invite leaving the sample's random order.
    views: list[type[View]] = (
        [Assignment, *VIEWS] if navigator.campaign else [*MAP_VIEWS, *VIEWS, Table]
    )
    return Screen(navigator, views if navigator.settling else [*views, Gallery]).layout()
