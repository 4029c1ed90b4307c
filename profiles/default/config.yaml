# These keys override those of any --profile, so nothing about resources belongs here.
scheduler: greedy
rerun-incomplete: true
