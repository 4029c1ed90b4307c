"""Readers that turn each cohort format into the same nodule table."""
