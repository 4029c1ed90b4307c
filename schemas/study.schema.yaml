# A study, and so also a preset. config.schema.yaml explains the dialect.
type: object
required: [name, cohort]
properties:
  name: {description: Names the folder of results., type: string, pattern: '^\w[\w.-]*$'}
  cohort: {description: One of `cohorts`., type: string}
  preset: {description: A file in `presets/`. Any key beside it overrides that file's., type: string}
  external:
    description: A second cohort, scored by the finished models as an external test.
    type: [string, "null"]
    default: null
  seed: {description: "Of the splits, the networks and the classifiers.", type: integer, minimum: 0, default: 0}
  labels:
    description: How ratings become classes, and which nodules take part.
    type: object
    default: {}
    properties:
      statistic: {description: "Combines the readers' ratings, rounded half up.", enum: [mean, median], default: mean}
      min_readers: {description: Nodules with fewer ratings are left out., type: integer, minimum: 1, default: 1}
      rating_3:
        description: The class of a 3. `drop` leaves out exactly 3, and calls anything above it malignant.
        enum: [benign, malignant, drop]
        default: benign
      classes: {description: "2, or 5 for the rounded rating itself.", enum: [2, 5], default: 2}
      diameter_mm:
        description: "`[smallest, largest]`. Not applied where one class has no sizes."
        type: [array, "null"]
        items: {type: number, minimum: 0}
        minItems: 2
        maxItems: 2
        default: null
  split:
    description: Stratified, with each patient on one side.
    type: object
    default: {}
    properties:
      scheme: {description: Cross-validation or hold-out., enum: [kfold, holdout], default: kfold}
      folds: {description: For `kfold`., type: integer, minimum: 2, maximum: 100, default: 5}
      test: {description: "For `holdout`, the share that is tested.", type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, default: 0.2}
      validation:
        description: The share of all nodules on which each fold's settings are chosen.
        type: number
        exclusiveMinimum: 0
        exclusiveMaximum: 1
        default: 0.16
      repeats: {description: Times that the split is drawn anew., type: integer, minimum: 1, maximum: 100, default: 1}
      protocol:
        description: "`leaking` splits rows at random after balancing, only to measure what that mistake is worth."
        enum: [grouped, leaking]
        default: grouped
  balance:
    description: Applied to the training part only.
    type: object
    default: {}
    properties:
      downsample: {description: Sample the larger classes down to the smallest., type: boolean, default: false}
      copies: {description: Copies to add., type: array, items: {enum: [turn90, turn180, mirror]}, uniqueItems: true, default: []}
      copies_of: {description: Which nodules get them., enum: [all, positives], default: all}
  learn_from_ratings:
    description: Where there are ratings, networks and `rating_trees` learn those, also from nodules that the label rule leaves out.
    type: boolean
    default: false
  crop: &crop
    description: The crop of every feature set and network that names no other.
    type: object
    default: {}
    properties:
      size_px: {description: Pixels along each side., type: integer, minimum: 8, maximum: 256, default: 50}
      spacing_mm: {description: "Pixel size, or `null` for the scan's own.", type: [number, "null"], minimum: 0.1, maximum: 5, default: null}
      view:
        description: One plane, three, or a cube. Cohorts of patches give `axial` in any case.
        enum: [axial, orthogonal, volume]
        default: axial
  window_hu: &window
    description: Values outside this range are clipped.
    type: array
    items: {type: number}
    minItems: 2
    maxItems: 2
    default: [-1000, 400]
  region: &region
    description: The whole crop, or what `any` reader, `half` of them or `all` outlined. Without masks, the whole crop.
    enum: [whole, any, half, all]
    default: whole
  features:
    description: Feature sets, by name. A set is computed only if a model uses it.
    type: object
    default: {}
    propertyNames: &names {pattern: '^\w+$'}
    additionalProperties:
      type: object
      required: [kind]
      properties:
        kind: {description: What is computed., enum: [glcm, glrlm, radiomics, columns, size]}
      variants:
        by: kind
        options:
          glcm:
            <<: &texture
              crop: &own_crop {<<: *crop, description: Overrides keys of the study's `crop`., inherited: true}
              window_hu: &own_window {<<: *window, description: By default the study's., inherited: true}
              region: &own_region {<<: *region, description: By default the study's., inherited: true}
              levels: {description: Grey levels over the window., type: integer, minimum: 2, maximum: 256, default: 32}
            distances:
              description: In whole pixels along each axis.
              type: array
              items: {type: integer, minimum: 1}
              minItems: 1
              uniqueItems: true
              default: [1, 2, 3, 4]
          glrlm: *texture
          radiomics:
            crop: *own_crop
            region: {description: "By default the study's, or `half` if that is `whole`.", enum: [any, half, all], default: half, inherited: true}
            rim_mm: {description: "Above 0, measure a rim this wide around the mask instead.", type: number, minimum: 0, maximum: 20, default: 0}
            classes:
              description: pyradiomics' feature classes.
              type: array
              items: {enum: [shape, firstorder, glcm, glrlm, glszm, gldm, ngtdm]}
              minItems: 1
              uniqueItems: true
              default: [shape, firstorder, glcm, glrlm, glszm, gldm, ngtdm]
            bin_width_hu: {description: Width of a grey level., type: number, minimum: 5, default: 25}
          columns:
            columns: {description: "Columns of the cohort's table, such as age.", type: array, items: {type: string}, minItems: 1, uniqueItems: true}
          size: {}
  training:
    description: Settings for all the study's networks. A network's own win.
    type: object
    default: {}
    sweep: true
    properties: &training
      epochs: {description: Passes over the training rows., type: integer, minimum: 1, default: 25}
      epoch_images: {description: A smaller training part is repeated to about this many images per epoch., type: integer, minimum: 1, default: 1}
      keep: {description: "The epoch that validates `best`, or the `last`.", enum: [best, last], default: best}
      batch_size: {description: Images per step., type: integer, minimum: 2, default: 64}
      learning_rate: {description: Of Adam., type: number, exclusiveMinimum: 0, default: 0.001}
      weight_decay: {description: "Decoupled, as in AdamW.", type: number, minimum: 0, default: 0}
      schedule: {description: "`cosine` warms up, then falls to zero.", enum: [constant, cosine], default: constant}
  networks:
    description: Networks, by name. Each is a model, and a feature set. A list of values is a sweep.
    type: object
    default: {}
    propertyNames: *names
    additionalProperties:
      type: object
      sweep: true
      required: [architecture]
      properties:
        <<: *training
        architecture:
          description: See the methods page.
          enum: [three_block, single_branch, multi_branch, resnet, multi_crop, autoencoder, compact, pretrained]
        crop: *own_crop
        window_hu: *own_window
        region: *own_region
        channels: {description: "Any of `grey`, `mask`, `lbp` and `hog`, joined by `+`.", type: string, default: grey}
        hog_cell_px: {description: Side of a HOG cell., type: integer, minimum: 4, default: 8}
        hog_orientations: {description: Unsigned directions., type: integer, minimum: 2, maximum: 64, default: 16}
        lbp_points: {description: Neighbours at radius 1., type: integer, minimum: 4, maximum: 24, default: 16}
      variants:
        by: architecture
        options:
          three_block:
            maps: &maps {description: Of the first block; doubled in each later one., type: integer, minimum: 1, maximum: 1024, default: 32}
            kernel: &kernel {description: Side of the convolutions., type: integer, minimum: 1, default: 3}
            hidden: &hidden {description: Units of the embedding., type: integer, minimum: 1, maximum: 8192, default: 128}
          single_branch: &branch
            first_maps: {<<: *maps, description: Of the first convolution., default: 48}
            maps: {<<: *maps, description: Of the second and third., default: 96}
            kernel: *kernel
            hidden: {<<: *hidden, default: 1000}
            dropout: &dropout {description: After each pooling., type: number, minimum: 0, exclusiveMaximum: 1, default: 0.25}
            dense_dropout: {<<: *dropout, description: After the embedding., default: 0.5}
          multi_branch:
            <<: *branch
            short_branches: {description: Leave out the LBP and HOG branches' first convolution., type: boolean, default: true}
          resnet:
            depth: {description: Layers., enum: [8, 14, 20, 32, 44, 56, 110, 164], default: 20}
          multi_crop:
            maps: {<<: *maps, description: Of each convolution., default: 64}
            hidden: {<<: *hidden, default: 32}
          autoencoder:
            hidden: {<<: *hidden, default: 200}
          compact:
            maps: {<<: *maps, description: Of the first stage; doubled in each later one.}
            dropout: {<<: *dropout, description: After the embedding., default: 0.1}
            <<: &view
              field_mm: {description: Width of the field of view., type: number, exclusiveMinimum: 0, default: 32}
              input_px: &input {description: Pixels across that field., type: integer, minimum: 16, maximum: 256, default: 32}
              zoom: {description: Training images are scaled by up to this share., type: number, minimum: 0, maximum: 1, default: 0.1}
          pretrained:
            <<: *view
            input_px: {<<: *input, default: 64}
  models:
    description: Classifiers of feature sets, by name. Lists of values are searched on validation patients.
    type: object
    default: {}
    propertyNames: *names
    additionalProperties:
      type: object
      sweep: true
      required: [classifier, features]
      properties:
        classifier:
          description: From scikit-learn; its settings keep their names.
          enum: [svm_rbf, svm_linear, logistic, decision_tree, naive_bayes, knn, adaboost, random_forest, extra_trees, rating_trees]
        features: {description: "Feature sets, networks, or `size`.", type: array, items: {type: string}, minItems: 1, uniqueItems: true}
      variants:
        by: classifier
        options:
          svm_rbf:
            C: &penalty {description: Inverse strength of the penalty., type: number, exclusiveMinimum: 0, default: [0.1, 1, 10]}
            gamma: {description: Of the kernel., type: number, exclusiveMinimum: 0, default: [0.0001, 0.0003, 0.001, 0.003, 0.01]}
          svm_linear:
            C: {<<: *penalty, default: [0.0001, 0.001, 0.01, 0.1]}
          logistic:
            C: {<<: *penalty, default: [0.001, 0.01, 0.1, 1]}
          decision_tree:
            max_depth: {description: Levels of the tree., type: integer, minimum: 1, default: [3, 5, 8]}
            min_samples_leaf: &leaf {description: Rows in a leaf., type: integer, minimum: 1, default: [5, 20]}
          naive_bayes:
            var_smoothing: {description: Added to each variance., type: number, exclusiveMinimum: 0, default: [0.000001, 0.01, 1]}
          knn:
            n_neighbors: {description: At most the training rows., type: integer, minimum: 1, default: [5, 15, 45]}
          adaboost:
            n_estimators: &trees {description: Trees., type: integer, minimum: 1, default: [25, 100]}
          random_forest: &forest
            n_estimators: {<<: *trees, default: 200}
            min_samples_leaf: {<<: *leaf, default: [1, 5]}
          extra_trees: *forest
          rating_trees: *forest
  stacks:
    description: Weighted sums of networks and models, by name. A member for which the cohort lacks masks or sizes is left out.
    type: object
    default: {}
    propertyNames: *names
    additionalProperties: {type: array, items: {type: string}, minItems: 2, uniqueItems: true}
  cross_validation:
    description: Above 1, cross-validate each classifier's chosen setting in this many folds of validation patients, then refit with them.
    type: integer
    minimum: 1
    maximum: 20
    default: 1
  positive_share:
    description: The share of positives for which thresholds are set and `weighted_accuracy` is given.
    type: number
    exclusiveMinimum: 0
    exclusiveMaximum: 1
    default: 0.5
  tsne: {description: Networks whose embedding the report draws., type: array, items: {type: string}, default: []}
  export: {description: Whether to write `models/`., type: boolean, default: true}
