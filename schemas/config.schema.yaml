# JSON Schema, read by nodulelab.planning.schema, which knows two more keywords:
#   variants: the value of the key `by` picks one of `options`, whose properties are then allowed too
#   sweep:    a list may stand wherever one value is expected
# No object accepts a key that it does not list.
type: object
required: [cohorts, studies]
properties:
  cohorts:
    description: The cohorts, by name.
    type: object
    propertyNames: {pattern: '^\w[\w.-]*$'}
    additionalProperties:
      type: object
      required: [format]
      properties:
        format: {description: How the cohort is stored., enum: [lidc, luna16, patches, table]}
        path: {description: "Its folder or table, from the folder where the run starts.", type: string}
        shards:
          description: Jobs into which cropping and features are divided. By default 8 for `lidc` and `luna16` folders, else 1.
          type: integer
          minimum: 1
          maximum: 1000
      variants:
        by: format
        options:
          lidc:
            simulate: &simulate
              description: In place of `path`, simulate a cohort and write it in this format.
              type: object
              properties:
                patients: {description: One scan each., type: integer, minimum: 1, maximum: 2000, default: 60}
                seed: &seed {description: Of the random draws., type: integer, minimum: 0, default: 0}
          luna16:
            simulate: *simulate
            candidates: {description: The list of candidates in the folder., type: string, default: candidates.csv}
            negatives_per_positive: &negatives
              description: Negatives are sampled down to this many per positive, in tests too. `null` keeps all.
              type: [number, "null"]
              exclusiveMinimum: 0
              default: 5
            seed: *seed
          patches:
            negatives_per_positive: {<<: *negatives, default: null}
            seed: *seed
          table:
            coordinates:
              description: "What `x`, `y` and `z` are: LPS or RAS millimetres, or voxel indices from 0."
              enum: [lps, ras, voxel]
              default: lps
            negatives_per_positive: {<<: *negatives, default: null}
            seed: *seed
  studies:
    description: The studies; each is checked against study.schema.yaml once its preset is filled in.
    type: array
    minItems: 1
    items: {type: object}
