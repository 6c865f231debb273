"""Inspection campaigns: samples, queues and results."""
