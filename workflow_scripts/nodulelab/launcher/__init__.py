"""The `nodulelab` command. Runs beside Snakemake, so it imports no numerical library."""
