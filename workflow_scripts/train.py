from pathlib import Path

from nodulelab.builtin.settings import weights_file
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import fit_network
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.settings import architecture
from nodulelab.runtime.job import granted_gpus, job
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.splits import read_fold
from nodulelab.storage.files import file_digest

with job(snakemake) as memo:
    fold, params = Fold(int(snakemake.wildcards.repeat), int(snakemake.wildcards.fold)), snakemake.params
    device = prepare_device(snakemake.threads, granted_gpus(snakemake))
    pictures = Pictures.from_files(architecture(params.network), params.files)
    starts = [*map(Path, snakemake.input.start), *map(weights_file, pictures.settings.builtins)]
    start = starts[0] if starts else None
    samples, folder = read_fold(snakemake.input.samples, *fold), Path(snakemake.output.summary).parent
    memo.stop_if_unchanged(samples, pictures.digest(samples), start and file_digest(start), device.place.type)
    fit_network(pictures, samples, fold, params.seed, device, start, folder, params.leaks)
