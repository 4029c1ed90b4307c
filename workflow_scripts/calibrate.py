from nodulelab.evaluation.existing import unchanged
from nodulelab.evaluation.predictions import gather
from nodulelab.evaluation.stored import stored_outcomes
from nodulelab.planning.study import Study
from nodulelab.runtime.job import job, log
from nodulelab.storage.files import write_json, write_table

with job(snakemake):
    study = Study.model_validate(snakemake.params.study)
    # Without a primary model, a stack is the study's declared answer.
    eligible = list(study.stacks) or study.named_models
    outcomes, sensitivities = stored_outcomes(study), snakemake.params.sensitivities
    predictions, choices = gather(outcomes, eligible, study.positive_share, study.primary, sensitivities)
    for name, reason in choices["unscored"].items():
        log.info("%s is not scored: %s", name, reason)
    predictions, leaks = unchanged(predictions, study), study.split.leaks
    write_table(predictions if leaks else predictions.drop(columns="copy"), snakemake.output.predictions, leaks)
    write_json(snakemake.output.choices, choices)
