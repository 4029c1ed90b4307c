# Paper A: a small CNN's 128 features, joined with GLCM and GLRLM texture, under seven classifiers.
crop: {size_px: 50}
window_hu: [-1000, 400]
split: {scheme: kfold, folds: 5, validation: 0.16}
tuning: validation
balance: {copies: [turn90, turn180], copies_of: positives}
positive_share: 0.3
training: {epochs: 25, batch_size: 100, learning_rate: [0.02, 0.001]}
features:
  glcm: {kind: glcm, levels: 32, distances: [1, 2, 3, 4]}
  glrlm: {kind: glrlm, levels: 32}
networks:
  cnn: {architecture: three_block, maps: 32, kernel: 3, hidden: 128}
models:
  svm_linear: {classifier: svm_linear, features: &all [cnn, glcm, glrlm]}
  svm_rbf: {classifier: svm_rbf, features: *all}
  decision_tree: {classifier: decision_tree, features: *all}
  logistic: {classifier: logistic, features: *all}
  naive_bayes: {classifier: naive_bayes, features: *all}
  knn: {classifier: knn, features: *all}
  adaboost: {classifier: adaboost, features: *all}
  random_forest: {classifier: random_forest, features: *all}
  # The ablation; svm_rbf is its last row.
  svm_cnn: {classifier: svm_rbf, features: [cnn]}
  svm_texture: {classifier: svm_rbf, features: [glcm, glrlm]}
  svm_cnn_glcm: {classifier: svm_rbf, features: [cnn, glcm]}
  svm_cnn_glrlm: {classifier: svm_rbf, features: [cnn, glrlm]}
primary: svm_rbf
tsne: [cnn]
