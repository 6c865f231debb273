"""Inspect: a map, a queue, the spectrum, its label and the tally. A new view is one more line."""

from fiberscope.dashboard.desk import Desk
from fiberscope.dashboard.screen import Screen
from fiberscope.dashboard.shell import Layout
from fiberscope.dashboard.state import Session
from fiberscope.dashboard.view import View
from fiberscope.dashboard.views import compare
from fiberscope.dashboard.views.assignment import Assignment
from fiberscope.dashboard.views.export import Export
from fiberscope.dashboard.views.heading import Heading
from fiberscope.dashboard.views.label_form import LabelForm
from fiberscope.dashboard.views.map import MapView
from fiberscope.dashboard.views.map_controls import MapControls
from fiberscope.dashboard.views.picker import Picker
from fiberscope.dashboard.views.queue import QueueView
from fiberscope.dashboard.views.selection import Selection
from fiberscope.dashboard.views.spectrum import SpectrumPlot
from fiberscope.dashboard.views.spectrum_controls import SpectrumControls
from fiberscope.dashboard.views.tally import TallyView

MAP_VIEWS: list[type[View]] = [Picker, MapControls, MapView, Selection]
VIEWS: list[type[View]] = [
    QueueView,
    Heading,
    SpectrumPlot,
    SpectrumControls,
    LabelForm,
    compare.Neighbours,
    compare.Similar,
    compare.Observations,
    compare.Exposures,
    TallyView,
    Export,
]


def page(session: Session) -> Layout:
    desk = Desk(session, "inspect")
    # A map would give the scores away, and invite leaving the sample's random order.
    return Screen(desk, [*([Assignment] if desk.campaign else MAP_VIEWS), *VIEWS]).layout()
