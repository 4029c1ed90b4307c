"""Rebuilds the models that ship in the package: `make models DATA=<folder of real data>`."""
