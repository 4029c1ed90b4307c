# No network: pyradiomics inside the mask and in a rim around it, in 3D where the cohort has volumes.
crop: {view: volume, size_px: 64, spacing_mm: 1}
region: half
split: {scheme: kfold, folds: 5, validation: 0.16}
features:
  nodule: {kind: radiomics}
  rim: {kind: radiomics, rim_mm: 4, classes: [firstorder, glcm, glrlm, glszm, gldm, ngtdm]}
models:
  ensemble: {classifier: ensemble, features: &all [nodule, rim]}
  logistic: {classifier: logistic, features: *all}
  svm_linear: {classifier: svm_linear, features: *all}
  svm_rbf: {classifier: svm_rbf, features: *all}
  decision_tree: {classifier: decision_tree, features: *all}
  naive_bayes: {classifier: naive_bayes, features: *all}
  knn: {classifier: knn, features: *all}
  adaboost: {classifier: adaboost, features: *all}
  random_forest: {classifier: random_forest, features: *all}
  extra_trees: {classifier: extra_trees, features: *all}
primary: ensemble
