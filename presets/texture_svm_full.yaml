# Paper A on its own schedule: 70 epochs, one 80/20 split, and 10-fold cross-validation of the classifiers.
preset: texture_svm
split: {scheme: holdout, test: 0.2, validation: 0.16}
training: {epochs: 70}
cross_validation: 10
