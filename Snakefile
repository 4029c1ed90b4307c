from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/inputs.smk"
include: "rules/resources.smk"
include: "rules/cohort.smk"
include: "rules/quality.smk"
include: "rules/crop.smk"
include: "rules/split.smk"
include: "rules/texture.smk"
include: "rules/train.smk"
include: "rules/classify.smk"
include: "rules/evaluate.smk"
include: "rules/export.smk"
include: "rules/report.smk"


rule all:
    default_target: True
    input:
        rules.quality.input,
        rules.concatenate.input,
        rules.report.input,
        rules.export.input,


onstart:
    building.release()
    if workflow.local_exec:
        # This limit is for clusters. It leaves a timer behind each job, and those take a tenth of a long run's core.
        workflow.scheduler.job_rate_limiter = None
    or_exit(try_methods, plan.methods)
    upkeep.remove_outdated(plan)
    earlier.offer(stages.is_forced(workflow))
    shell.prefix(forks.shell_prefix(workflow))


onsuccess:
    upkeep.remove_outdated(plan)
    earlier.withdraw()
