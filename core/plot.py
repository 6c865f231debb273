"""Figures as HoloViews objects, and their saving. They are drawn in `dashboard.plot`."""

from fiberscope.dashboard.plot import *  # noqa: F403
