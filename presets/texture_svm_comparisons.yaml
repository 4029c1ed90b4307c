# The ResNets that paper A quotes, on the split of texture_svm_full.
# The deeper two have a shortened schedule, so that a CPU gets through them.
crop: {size_px: 50}
split: {scheme: holdout, test: 0.2, validation: 0.16}
tuning: validation
balance: {copies: [turn90, turn180], copies_of: positives}
positive_share: 0.3
training: {batch_size: 32, learning_rate: 0.003, schedule: cosine}
networks:
  resnet20: {architecture: resnet, depth: 20, epochs: 12}
  resnet56: {architecture: resnet, depth: 56, epochs: 6}
  resnet164: {architecture: resnet, depth: 164, epochs: 3, batch_size: 16}
