"""Drafts a table and a config from the sheet or the folder of scans that a user already has."""
