"""Times one radiomics library on stored nodules: `python -m benchmarks.extractors LIBRARY FILE [filtered]`.

Each library has a process to itself and is imported only there, so that a first start can be timed.
"""

import pickle
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Extract = Callable[[np.ndarray, np.ndarray], Any]
MM = (1.0, 1.0, 1.0)


def nodulelab(filtered: bool) -> Extract:
    from nodulelab.features.radiomic import radiomic
    from nodulelab.features.settings import Radiomics
    from nodulelab.imaging.crops import Crops

    settings = Radiomics(filters=["wavelet", "log"] if filtered else [])
    ids, spacing_mm, truncated = np.array(["n"]), np.array([MM]), np.zeros(1, bool)
    return lambda image, mask: radiomic(Crops(ids, image[None], mask[None], spacing_mm, truncated), settings)


def pyradiomics(filtered: bool) -> Extract:
    import SimpleITK as sitk
    from radiomics import setVerbosity
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    setVerbosity(60)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    extractor = RadiomicsFeatureExtractor(additionalInfo=False, minimumROIDimensions=1)
    if filtered:
        extractor.enableImageTypes(Wavelet={}, LoG={"sigma": [1, 2, 3]})
    return lambda image, mask: extractor.execute(sitk.GetImageFromArray(image), sitk.GetImageFromArray(mask))


def pictologics(filtered: bool) -> Extract:
    from pictologics import Image, RadiomicsPipeline, set_num_threads

    set_num_threads(1)
    extras = {"include_spatial_intensity": False, "include_local_intensity": False}
    steps: list[Mapping[str, Any]] = [
        {"step": "discretise", "params": {"method": "FBS", "bin_width": 25.0, "min_val": -1100.0}},
        {"step": "extract_features", "params": {"families": ["intensity", "morphology", "texture"], **extras}},
    ]
    pipeline = RadiomicsPipeline().add_config("ct", steps)
    return lambda *arrays: pipeline.run(*(Image(each, MM, (0, 0, 0)) for each in arrays), config_names=["ct"])["ct"]


def fastrad(filtered: bool) -> Extract:
    import torch
    from fastrad import FeatureExtractor, FeatureSettings, Mask, MedicalImage

    extractor = FeatureExtractor(FeatureSettings(device="cpu"))
    return lambda image, mask: extractor.extract(MedicalImage(torch.tensor(image).float()), Mask(torch.tensor(mask)))


LIBRARIES = {each.__name__: each for each in (nodulelab, pyradiomics, pictologics, fastrad)}


def main(library: str, file: str, filtered: str = "") -> None:
    """Writes beside the file: the processor time until the first result, and each nodule's best time and values."""
    nodules, extract = pickle.loads(Path(file).read_bytes()), LIBRARIES[library](bool(filtered))
    extract(*nodules[0])
    first_s, best_s, values = time.process_time(), np.full(len(nodules), np.inf), {}
    for _ in range(1 if filtered else 3):
        for index, nodule in enumerate(nodules):
            start = time.process_time()
            values[index] = extract(*nodule)
            best_s[index] = min(best_s[index], time.process_time() - start)
    Path(file).with_suffix(".out").write_bytes(pickle.dumps((first_s, best_s, list(values.values()))))


if __name__ == "__main__":
    main(*sys.argv[1:])
