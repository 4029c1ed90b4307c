"""Simulated chest CT cohorts, written in the real file formats."""
