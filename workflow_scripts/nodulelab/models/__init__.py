"""Exported models, and prediction with them."""
