"""From a config to the jobs of a run. Runs beside Snakemake, so it imports no numerical library."""
