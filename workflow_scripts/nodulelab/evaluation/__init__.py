"""Calibration, metrics, intervals and comparisons."""
