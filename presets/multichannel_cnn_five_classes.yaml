# Paper B's five-class task. Sampling down to the rarest rating would leave too little to train on.
preset: multichannel_cnn
labels: {classes: 5}
split: {repeats: 1}
balance: {downsample: false}
networks: {multibranch: null}
tsne: [cnn, multichannel]
