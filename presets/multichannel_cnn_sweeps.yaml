# Every sweep of paper B, on the first split of multichannel_cnn. Settings that recur are trained once.
preset: multichannel_cnn
split: {repeats: 1}
networks:
  cnn: null
  hidden: {architecture: single_branch, hidden: [100, 500, 1000]}
  kernel: {architecture: single_branch, kernel: [3, 5, 7]}
  maps: {architecture: single_branch, maps: [48, 96, 144]}
  hog: {architecture: single_branch, channels: hog, hog_cell_px: [6, 8, 10]}
  lbp: {architecture: single_branch, channels: lbp, lbp_points: [12, 16, 20]}
  multibranch: {channels: &combinations [grey+lbp, grey+hog, grey+lbp+hog], short_branches: [false, true]}
  multichannel: {channels: *combinations}
tsne: []
export: false
