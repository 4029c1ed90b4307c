"""Labels and splits."""
