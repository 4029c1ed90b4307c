# Each rule states its own threads, memory and time. docs/clusters.md shows how to add your site's names.
executor: slurm
software-deployment-method: conda
jobs: 100
local-cores: 1
# Memory and time double with each retry.
retries: 2
latency-wait: 60
# At most this many jobs hold a GPU at once, one each. With 0, networks run on CPUs.
resources:
  gpu: 8
