# The default run: both papers on simulated scans, shortened to a few minutes.
# For your own data, run `nodulelab init` in an empty folder. docs/settings.md lists every key.
cohorts:
  simulated_candidates: {format: luna16, simulate: {patients: 60}}
  simulated_ratings: {format: lidc, simulate: {patients: 60}}

studies:
  - name: texture_svm
    cohort: simulated_candidates
    preset: texture_svm
    split: {folds: 3}
    training: {epochs: 10}

  - name: multichannel_cnn
    cohort: simulated_ratings
    preset: multichannel_cnn
    split: {repeats: 1}
    training: {epochs: 6, batch_size: 32}
