"""Outlines a nodule from a point, with a small network that ships in the package."""
