"""Choosing spectra: by a filter, by a kept selection, or by likeness."""
