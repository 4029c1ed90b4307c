# Start the studies below with: nodulelab run
cohorts:
  hospital:
    format: table      # or features, patches, lidc, luna16
    path: nodules.csv  # or an Excel sheet; the paths in it are relative to it
    coordinates: lps   # of x, y and z: lps (DICOM, ITK, Slicer's saved points), ras (Slicer's screen, nibabel) or voxel

studies:
  - name: first
    cohort: hospital
    # radiomics is the quickest, and measures each nodule's mask. Points get a mask from a model.
    # best adds two networks; tabular is for a sheet of ready-made features.
    preset: radiomics

    # Any key of the preset can be overridden here, for example:
    # split: {folds: 10}
    # labels: {statistic: median, rating_3: drop}  # if the table has ratings instead of labels

    # Further columns of the table can be a feature set:
    # features:
    #   clinical: {kind: columns, columns: [age, smoking]}
    # models:
    #   with_clinical: {classifier: logistic, features: [nodule, rim, clinical]}
