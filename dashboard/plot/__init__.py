"""HoloViews figures for notebooks, the Survey screen, the report and the stacks."""

from fiberscope.dashboard.plot.rates import survey
from fiberscope.dashboard.plot.stacks import stack

__all__ = ["stack", "survey"]
