"""Quasars: the Inspect screen over the latent map, with clusters and stacks."""

from fiberscope.dashboard.desk import Desk
from fiberscope.dashboard.pages.inspect import MAP_VIEWS, VIEWS
from fiberscope.dashboard.screen import Screen
from fiberscope.dashboard.shell import Layout
from fiberscope.dashboard.state import Session
from fiberscope.dashboard.views.clusters import Clusters
from fiberscope.dashboard.views.stack import StackPlot


def page(session: Session) -> Layout:
    return Screen(Desk(session, "quasars"), [*MAP_VIEWS, Clusters, StackPlot, *VIEWS]).layout()
