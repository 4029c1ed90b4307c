"""What counts as bad input, and how it is reported."""
