"""What a competent researcher would write with the same libraries. Nothing here is tuned, and nothing is slowed."""
