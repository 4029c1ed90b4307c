"""The opponent: scripts on the same libraries, tuned as someone who had profiled them would. Nothing is slowed."""
