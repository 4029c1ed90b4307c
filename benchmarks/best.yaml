# The studies behind docs/best.md. Start from a folder where data/ holds the cohorts, and
# `python -m benchmarks.outlines data/lidc-stacks` has written points.csv.
# The preset was developed on seed 0.
cohorts:
  candidates: {format: patches, path: data/luna16-patches}
  ratings: {format: patches, path: data/lidc-patches}
  points: {format: table, path: data/lidc-stacks/points.csv}
  volumes: {format: table, path: data/lidc-volumes/nodules.csv}
studies:
  - {name: best_ratings, cohort: ratings, preset: best, seed: 2027}
  - {name: best_points, cohort: points, preset: best, seed: 2027}
  - {name: best_candidates, cohort: candidates, preset: best, seed: 2027, positive_share: 0.3}
  - {name: best_volumes, cohort: volumes, preset: best_3d, seed: 2027, networks: {pretrained: null}}
