# Every stage and protocol, at the smallest size that still shows something.
cohorts:
  candidates: {format: luna16, simulate: {patients: 12}, shards: 2}
  scans: {format: lidc, simulate: {patients: 16}}
  discs: {format: patches, path: discs}
  other: {format: patches, path: other}
studies:
  - name: a
    cohort: candidates
    preset: texture_svm
    split: {folds: 2, validation: 0.2}
    training: {epochs: 2, learning_rate: [1e30, 0.001]}
    models: &one_svm
      {svm_linear: null, decision_tree: null, logistic: null, naive_bayes: null, knn: null, adaboost: null,
       random_forest: null, svm_cnn: null, svm_texture: null, svm_cnn_glcm: null, svm_cnn_glrlm: null}
  - name: b
    cohort: discs
    external: other
    preset: multichannel_cnn
    crop: {size_px: 32}
    split: {repeats: 2}
    training: {epochs: 3, batch_size: 16}
    networks: {cnn: null, multibranch: null, multichannel: {first_maps: 4, maps: 8, hidden: 16}}
    features:
      nodule: {kind: radiomics, classes: [shape, firstorder]}
      clinical: {kind: columns, columns: [Age, smoking]}
    models:
      joined: {classifier: extra_trees, features: [multichannel, nodule, clinical], n_estimators: 20}
  - name: a_on_ratings
    cohort: scans
    preset: texture_svm
    split: {scheme: holdout}
    training: {epochs: 2, learning_rate: 0.001}
    models: *one_svm
    tsne: []
    export: false
  - name: b_on_candidates
    cohort: candidates
    preset: multichannel_cnn
    split: {repeats: 1}
    training: {epochs: 2}
    networks: {cnn: null, multichannel: null, multibranch: {first_maps: 4, maps: 8, hidden: 16}}
    tsne: []
    export: false
  - name: leaking
    cohort: scans
    split: {scheme: holdout, protocol: leaking}
    balance: {copies: [mirror]}
    crop: {view: volume, size_px: 32, spacing_mm: 1.5}
    features: {rim: {kind: radiomics, rim_mm: 3, classes: [firstorder]}}
    networks: {cubes: {architecture: compact_3d, maps: 2, input_px: 16, epochs: 2, batch_size: 16}}
    models: {logistic: {classifier: logistic, features: [rim]}}
  - name: best
    cohort: discs
    preset: best
    labels: {rating_3: drop}
    split: {scheme: holdout, validation: 0.2}
    training: {epoch_images: 200}
    networks: {pretrained: {epochs: 1}, compact: {epochs: 3}}
  - name: best_on_points
    cohort: candidates
    preset: best_3d
    split: {scheme: holdout, validation: 0.2}
    training: {epoch_images: 1}
    networks: {pretrained: null, compact: null, three_views: {epochs: 2}}
    features: {nodule: {crop: &small {size_px: 16}}, rim: {crop: *small}}
  - name: five
    cohort: discs
    labels: {classes: 5}
    split: {scheme: holdout}
    crop: {size_px: 32}
    networks: {cnn: {architecture: three_block, maps: 4, epochs: 2}}
    tsne: [cnn]
