# The customary 1,130 features inside the mask: in the image, its eight wavelet bands, and LoG at three scales.
crop: {view: volume, size_px: 64, spacing_mm: 1}
region: half
split: {scheme: kfold, folds: 5, validation: 0.16}
features:
  nodule: {kind: radiomics, filters: [wavelet, log]}
models:
  ensemble: {classifier: ensemble, features: [nodule]}
  logistic: {classifier: logistic, features: [nodule]}
primary: ensemble
