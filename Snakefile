from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/cohort.smk"
include: "rules/crop.smk"
include: "rules/split.smk"
include: "rules/texture.smk"
include: "rules/train.smk"
include: "rules/classify.smk"


rule all:
    input:
        each_study(rules.classify_model.output.scores, model=lambda study: study["models"]),
        every_training(),
    default_target: True
