# This project's own method: two networks and radiomics, stacked. Radiomics drops out where there are no masks or outlines.
crop: {size_px: 96, spacing_mm: 0.5}
split: {scheme: kfold, folds: 5, validation: 0.12}
learn_from_ratings: true
training: {epoch_images: 1400, keep: last, weight_decay: 0.05, schedule: cosine}
features:
  nodule: {kind: radiomics, crop: &cube {view: volume, size_px: 64, spacing_mm: 1}}
  rim: {kind: radiomics, crop: *cube, rim_mm: 4, classes: [firstorder, glcm, glrlm, glszm, gldm, ngtdm]}
networks:
  pretrained:
    {architecture: pretrained, channels: grey+mask, field_mm: 32, input_px: 64, zoom: 0.2, vary_quality: true, epochs: 22,
     learning_rate: 0.002}
  compact: {architecture: compact, channels: grey+mask, field_mm: 32, input_px: 32, epochs: 30, learning_rate: 0.004}
models:
  radiomics: {classifier: rating_trees, features: [nodule, rim], n_estimators: 100, min_samples_leaf: 5}
stacks:
  best: [pretrained, compact, radiomics]
primary: best
tsne: [pretrained]
