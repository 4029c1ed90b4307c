# The studies behind docs/results.md. Start from a folder where data/ holds the four cohorts.
cohorts:
  candidates: {format: patches, path: data/luna16-patches}
  ratings: {format: patches, path: data/lidc-patches}
  volumes: {format: table, path: data/lidc-volumes/nodules.csv}
  stacks: {format: table, path: data/lidc-stacks/nodules.csv}
studies:
  - {name: a, cohort: candidates, preset: texture_svm}
  - {name: a_full, cohort: candidates, preset: texture_svm_full}
  - {name: a_leaking, cohort: candidates, preset: texture_svm_full, split: {protocol: leaking}, cross_validation: 1}
  - {name: a_comparisons, cohort: candidates, preset: texture_svm_comparisons}
  - {name: b, cohort: ratings, preset: multichannel_cnn}
  - {name: b_leaking, cohort: ratings, preset: multichannel_cnn, split: {protocol: leaking}}
  - {name: b_sweeps, cohort: ratings, preset: multichannel_cnn_sweeps}
  - {name: b_five_classes, cohort: ratings, preset: multichannel_cnn_five_classes}
  - {name: b_comparisons, cohort: ratings, preset: multichannel_cnn_comparisons}
  - {name: b_comparisons_3d, cohort: volumes, preset: multichannel_cnn_comparisons}
  - {name: radiomics_2d, cohort: ratings, preset: radiomics}
  - {name: cubes, cohort: stacks, preset: cubes}
  - {name: radiomics_3d, cohort: volumes, preset: radiomics}
