"""Lung-nodule classification studies, from CT scans to a report."""

__version__ = "0.2.0"
