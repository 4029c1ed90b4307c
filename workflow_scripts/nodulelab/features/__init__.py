"""Hand-made features and image channels."""
