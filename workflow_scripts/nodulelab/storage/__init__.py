"""The files of a study: where they lie, whether they are current, and whose they are."""
