"""Quasars: the Inspect screen over the latent map, with clusters and stacks."""

from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.page import MAP_VIEWS, VIEWS
from fiberscope.dashboard.inspect.screen import Screen
from fiberscope.dashboard.inspect.views.clusters import Clusters
from fiberscope.dashboard.inspect.views.gallery import Gallery
from fiberscope.dashboard.inspect.views.stack import StackPlot
from fiberscope.dashboard.inspect.views.table import Table
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import Layout


def page(session: Session) -> Layout:
    views = [*MAP_VIEWS, Clusters, StackPlot, *VIEWS, Table, Gallery]
    return Screen(Navigator(session, "quasars"), views).layout()
