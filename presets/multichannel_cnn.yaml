# Paper B: a CNN of the outlined nodule, with HOG and LBP pictures as further branches or channels.
labels: {statistic: mean, rating_3: benign, diameter_mm: [3, 30]}
crop: {size_px: 56}
window_hu: [-1000, 400]
region: all
split: {scheme: holdout, test: 0.25, validation: 0.15, repeats: 3}
tuning: validation
balance: {downsample: true, copies: [mirror], copies_of: all}
training: {epochs: 14, batch_size: 64, learning_rate: 0.0005}
networks:
  cnn: {architecture: single_branch}
  multibranch: {architecture: multi_branch, channels: grey+lbp+hog, short_branches: true}
  multichannel: {architecture: single_branch, channels: grey+lbp+hog}
primary: multichannel
tsne: [cnn, multibranch, multichannel]
