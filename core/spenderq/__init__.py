"""Quasar continua by SpenderQ's method. It knows no workspace."""
