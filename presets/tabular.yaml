# No images: one model of all the further columns of the cohort's table, which needs no tuning.
features:
  table: {kind: columns}
models:
  ensemble: {classifier: ensemble, features: [table]}
primary: ensemble
