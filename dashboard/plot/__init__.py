"""Figures for notebooks, the Survey screen and the report."""
