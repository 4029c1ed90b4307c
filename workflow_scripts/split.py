import pandas as pd

from nodulelab.runtime.job import job, log
from nodulelab.sampling.development import development_samples
from nodulelab.sampling.labels import select
from nodulelab.sampling.ratings import with_ratings
from nodulelab.sampling.schemes import with_parts
from nodulelab.sampling.settings import Balance, Labels, Split
from nodulelab.sampling.splits import make_splits, repeats_for
from nodulelab.storage.files import write_table

with job(snakemake):
    params, nodules = snakemake.params, pd.read_parquet(snakemake.input.nodules[0])
    rule, split, balance = Labels(**params.labels), Split(**params.split), Balance(**params.balance)
    selection = with_parts(select(nodules, rule), split).astype({"label": "Int64"})
    selection = selection[["nodule_id", "patient_id", "label", "reason", *["part"] * bool(split.column)]]
    for reason, count in selection["reason"].value_counts().items():
        log.info("Left out, %s: %d", reason, count)
    taken = selection[selection["reason"].isna()]
    log.info("Nodules by class: %s", taken["label"].astype(int).value_counts().sort_index().to_dict())
    splits, samples = make_splits(
        taken,
        rule.classes,
        split.dump() | {"repeats": split.repeats or repeats_for(taken, split.scheme)},
        balance.dump(),
        params.seed,
        params.needs_validation,
    )
    rows = {"samples": samples, "development": development_samples(splits, balance, params.seed)}
    if params.learn_from_ratings:
        rows = {name: with_ratings(table, nodules, rule.rating_3) for name, table in rows.items()}
        # One hold-out's test patients lend no ratings to the exported fit either.
        untested = set(selection["patient_id"]) - set(splits["patient_id"]) | set(
            splits.query("role != 'test'")["patient_id"]
        )
        rows["development"] = rows["development"].query("patient_id in @untested")
    for name, table in {"selection": selection, "splits": splits, **rows}.items():
        write_table(table, snakemake.output[name], split.leaks)
