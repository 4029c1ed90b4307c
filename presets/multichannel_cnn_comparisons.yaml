# The systems that paper B quotes, on the splits of multichannel_cnn.
preset: multichannel_cnn
features:
  glcm: {kind: glcm}
  # 3D where the cohort has volumes; on patches this is the same features in 2D.
  volume: {kind: radiomics, classes: [glcm], crop: {view: volume, size_px: 64, spacing_mm: 1}}
networks:
  cnn: null
  multibranch: null
  multichannel: null
  autoencoder: {architecture: autoencoder, epochs: 30, learning_rate: 0.001}
  multicrop: {architecture: multi_crop, region: whole, epochs: 30, learning_rate: 0.001}
models:
  texture_2d_svm: {classifier: svm_rbf, features: [glcm]}
  texture_3d_svm: {classifier: svm_rbf, features: [volume]}
  autoencoder_tree: {classifier: decision_tree, features: [autoencoder]}
tsne: []
