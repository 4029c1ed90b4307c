"""Each method in the words of a Methods section. To describe a new one, register its class with `describe`.

A description is a phrase that can follow "was" or "held". A method without one is named with its settings.
"""

from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any

from nodulelab.classifiers import settings as classifiers
from nodulelab.features import clinical_settings as scores
from nodulelab.features import settings as features
from nodulelab.imaging.settings import Crop, ImageMethod
from nodulelab.methods import code
from nodulelab.methods.method import Method
from nodulelab.methods.settings import Settings, plain
from nodulelab.networks import settings as networks
from nodulelab.reporting.document import cite, printable
from nodulelab.reporting.phrases import counted, listing, measured, percent
from nodulelab.reporting.results import Results
from nodulelab.steps import settings as steps

REGIONS = {"any": "any reader", "half": "at least half of the readers", "all": "all readers"}
RADIOMIC_CLASSES = {
    "shape": "shape",
    "firstorder": "first-order",
    "glcm": "grey-level co-occurrence",
    "glrlm": "run-length",
    "glszm": "size-zone",
    "gldm": "dependence",
    "ngtdm": "neighbouring grey-tone difference",
}
CHANNELS = {"grey": "the grey image", "mask": "the mask", "lbp": "local binary patterns", "hog": "a HOG picture"}
BUILTIN = {
    "builtin:ratings": f"radiologists' malignancy ratings in LIDC-IDRI {cite('lidc')}",
    "builtin:candidates": f"LUNA16's candidates {cite('luna16')} to tell nodules from other findings",
}
# What these need no more words for than their name and reference.
CLASSIFIERS = {
    classifiers.Logistic: "a logistic regression with a ridge penalty",
    classifiers.SvmLinear: f"a linear support vector machine {cite('svm')}",
    classifiers.SvmRbf: f"a support vector machine with a radial kernel {cite('svm')}",
    classifiers.DecisionTree: "a decision tree",
    classifiers.NaiveBayes: "a Gaussian naive Bayes classifier",
    classifiers.Knn: "a distance-weighted nearest-neighbour classifier",
    classifiers.Adaboost: "AdaBoost of decision stumps",
    classifiers.RandomForest: f"a random forest {cite('random_forest')}",
    classifiers.ExtraTrees: f"a forest of extremely randomised trees {cite('extra_trees')}",
    classifiers.RatingTrees: f"a regression forest of extremely randomised trees {cite('extra_trees')}",
    classifiers.Ensemble: "the mean probability of five untuned learners on rank-transformed features (two ridge "
    f"regressions, a lasso {cite('lasso')} and two forests of extremely randomised trees {cite('extra_trees')})",
}
ARCHITECTURES = {
    networks.ThreeBlock: "a convolutional network of three blocks and a dense layer",
    networks.SingleBranch: "a network of three convolutions and a dense layer",
    networks.MultiBranch: "a network with a convolutional branch for each channel, joined at a dense layer",
    networks.Resnet: f"a residual network {cite('resnet')}",
    networks.MultiCrop: "a network of three convolutions with multi-crop pooling",
    networks.Autoencoder: "a dense autoencoder",
    networks.Compact: "a network of three stages, each of two batch-normalised convolutions",
    networks.Compact3d: "a network of three stages, each of two batch-normalised 3D convolutions",
    networks.Pretrained: f"the first three stages of a ResNet-18 {cite('resnet')}, pretrained on ImageNet",
}


def value_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {value_text(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(value_text, value))}]"
    # A user's setting may be a path, which nothing shared may hold.
    return printable(plain(value)).replace("\\", "/").rpartition("/")[2]


def _one_of(values: Sequence[Any]) -> str:
    return listing(map(value_text, values), "or")


def settings_text(settings: Mapping[str, Any], searched: bool = False) -> str:
    """Each `searched` setting is a list of the values that were tried."""
    text = _one_of if searched else value_text
    return "; ".join(f"{key} = {text(value)}" for key, value in settings.items() if value not in (None, []))


def _aside(settings: Mapping[str, Any], searched: bool = False) -> str:
    return f" ({text})" if (text := settings_text(settings, searched)) else ""


def _own_name(method: Method) -> str:
    if not method.runs_users_code:
        return method.name
    place, name = code.parts(method.reference)
    return f"the authors' own {name}" if place.endswith(".py") else method.name


def _window(window_hu: tuple[float, float]) -> str:
    return f"{measured(window_hu[0], 6)} to {measured(window_hu[1], 6)} HU".replace(",", "")


def _spacing(crop: Crop) -> str:
    return f"resampled linearly to {crop.spacing_mm:g} mm" if crop.spacing_mm else "at the scan's own pixel size"


def _view(crop: Crop, results: Results) -> str:
    """A cohort of patches has only the axial plane."""
    return crop.view if results.facts.volumes else "axial"


def _crop(method: ImageMethod, results: Results) -> str:
    side, view = method.crop.size_px, _view(method.crop, results)
    shape = {
        "axial": f"an axial patch of {side} \u00d7 {side} pixels",
        "orthogonal": f"three orthogonal patches of {side} \u00d7 {side} pixels",
        "volume": f"a cube of {side} voxels a side",
    }[view]
    within = f", within {_region(method, results)}" * (method.region != "whole" and results.facts.masks)
    return f"{shape} around the nodule, {_spacing(method.crop)}{within}"


def _region(method: ImageMethod, results: Results) -> str:
    several = results.most_readers != 1 and method.region in REGIONS
    return f"the region outlined by {REGIONS[method.region]}" if several else "the nodule's outline"


def _builtin(name: str) -> str:
    return f"nodulelab's network {name}, which had been trained on {BUILTIN[name]}, and on none of these patients"


@singledispatch
def describe(method: Settings, results: Results) -> str:
    return f"{type(method).__name__.lower()}{_aside(method.dump())}"


@describe.register
def _(method: features.FeatureSet, results: Results) -> str:
    own = {key: value for key, value in method.dump().items() if key not in ("kind", "crop", "region")}
    where = f", of {_crop(method, results)}" if isinstance(method, ImageMethod) else ""
    return f"the features of {_own_name(method)}{_aside(own)}{where}"


@describe.register
def _(method: features.Radiomics, results: Results) -> str:
    region = _region(method, results)
    where = f"a rim of {method.rim_mm:g} mm around {region}" if method.rim_mm else region
    if method.parameters is not None:
        given = value_text(method.parameters)
        return f"the features of PyRadiomics {cite('pyradiomics')} in {where}, at its defaults but for {given}"
    view = {"axial": "in 2D on the axial plane", "orthogonal": "in 2D on three planes", "volume": "in 3D"}
    bins = f"{method.bin_count} bins" if method.bin_count else f"bins of {method.bin_width_hu:g} HU"
    sigmas = listing(plain(method.log_sigmas_mm))
    filters = {
        "wavelet": "in each band of a one-level Coiflet 1 wavelet transform",
        "log": f"after Laplacian-of-Gaussian filters (sigma {sigmas} mm)",
    }
    filtered = f" All but shape features were also measured {listing(map(filters.get, method.filters))}."
    return (
        f"{listing(map(RADIOMIC_CLASSES.get, method.classes))} features as PyRadiomics defines them "
        f"{cite('pyradiomics')}, measured {view[_view(method.crop, results)]} in {where}. Images were "
        f"{_spacing(method.crop).replace('at the', 'kept at the')} and discretised into {bins}, without normalisation "
        f"or resegmentation.{filtered * bool(method.filters)} Other settings were PyRadiomics' defaults"
    )


@describe.register
def _(method: features.BuiltinScore, results: Results) -> str:
    return f"the log-odds of {_builtin(method.kind)}"


def _levels(method: features.Texture, results: Results) -> str:
    return f"with {method.levels} grey levels from {_window(method.window_hu)}, in {_crop(method, results)}"


@describe.register
def _(method: features.Glcm, results: Results) -> str:
    return (
        f"grey-level co-occurrence statistics {cite('glcm')} in four directions at distances of "
        f"{listing(method.distances)} pixels, {_levels(method, results)}"
    )


@describe.register
def _(method: features.Glrlm, results: Results) -> str:
    return f"grey-level run-length statistics {cite('glrlm')} in four directions, {_levels(method, results)}"


@describe.register
def _(method: features.Columns, results: Results) -> str:
    columns = results.columns_of(method)
    named = listing(map(results.words.column, columns)) if len(columns) <= 20 else f"{len(columns):,} columns"
    categorical = len(results.tables["nodules"][columns].select_dtypes(exclude="number").columns)
    coding = ", with one indicator for each category and none for a missing one" * bool(categorical)
    return f"{named} from the cohort's table{coding}"


@describe.register
def _(method: features.Size, results: Results) -> str:
    return "the logarithm of the diameter"


@describe.register
def _(method: features.Acquisition, results: Results) -> str:
    return "scanner, site and slice thickness, as far as they varied"


@describe.register
def _(method: steps.Stability, results: Results) -> str:
    outlines = (
        "the readers' own outlines"
        if (results.most_readers or 0) > 1
        else "four perturbations of each outline (grown, shrunk, shifted and roughened by one pixel)"
    )
    return (
        f"a stability filter, which kept features with an intraclass correlation, ICC(2,1) {cite('icc')}, of at least "
        f"{_one_of(method.min_icc)} across {outlines}"
    )


@describe.register
def _(method: steps.Correlation, results: Results) -> str:
    return (
        "a redundancy filter, which left no two features with an absolute "
        f"{method.method.title()} correlation above {_one_of(method.max_correlation)}"
    )


@describe.register
def _(method: steps.Combat, results: Results) -> str:
    return f"ComBat harmonisation {cite('combat')} by {results.words.column(method.batch)}, without covariates"


def _kept(method: steps.Step) -> str:
    searched = method.searched()
    most = f" of at most {_one_of(searched.pop('keep'))} features" if "keep" in searched else ""
    return f"selection{most}{_aside(searched, searched=True)}"


@describe.register
def _(method: steps.Univariate, results: Results) -> str:
    tests = {"rank": ("Mann-Whitney", "Kruskal-Wallis"), "anova": ("t", "F")}[method.test]
    return f"univariate {_kept(method)} by the {tests[results.study.labels.classes > 2]} test"


@describe.register
def _(method: steps.Penalised, results: Results) -> str:
    return f"{_kept(method)} by a least-squares {method.name.replace('_', ' ')} {cite(method.name)}"


@describe.register
def _(method: steps.Mrmr, results: Results) -> str:
    return f"minimum-redundancy maximum-relevance {_kept(method)} {cite('mrmr')}"


@describe.register
def _(method: classifiers.Classifier, results: Results) -> str:
    return CLASSIFIERS.get(type(method), _own_name(method)) + _aside(method.searched(), searched=True)


def _layers(method: networks.Architecture) -> str:
    if isinstance(method, networks.Timm):
        return f"the pretrained backbone {method.name}, {'frozen' if method.frozen else 'fine-tuned'}"
    if method.builtins:
        return f"the first three stages of a ResNet-18 {cite('resnet')}, fine-tuned from {_builtin(method.builtins[0])}"
    own = {key: value for key, value in method.layer_arguments.items() if key in method.dump()}
    return ARCHITECTURES.get(type(method), _own_name(method)) + _aside(own)


@describe.register
def _(method: networks.Architecture, results: Results) -> str:
    names = method.channel_names
    channels = [
        CHANNELS[name] + " (blank, for want of outlines)" * (name == "mask" and not results.facts.masks)
        for name in names
    ]
    looked = ""
    if isinstance(method, networks.Augmented):
        field = f"the central {method.field_mm:g} mm" if method.field_mm else "all of this"
        scaled = f" and scaled by up to {percent(method.zoom)}" * bool(method.zoom)
        scaled += ", with varied sharpness, contrast and noise" * method.vary_quality
        looked = (
            f" It saw {field} at {method.side_px} pixels across, randomly rotated, mirrored, shifted{scaled} in "
            "training, and averaged over eight orientations in testing."
        )
    schedule = " with a warm-up and cosine decay" * (method.schedule == "cosine")
    repeated = f" (in each, a small training set was repeated to about {method.epoch_images:,} images)" * (
        method.epoch_images > 1
    )
    kept = "the last epoch" if method.keep == "last" else "the epoch that did best on the validation patients"
    return (
        f"{_layers(method)}. Its input was {_crop(method, results)}, windowed to {_window(method.window_hu)} and "
        f"standardised{f', with {listing(channels)} as channels' * (names != ['grey'])}.{looked} It was trained for "
        f"{counted(method.epochs, 'epoch')}{repeated} with AdamW (learning rate {method.learning_rate:g}{schedule}; "
        f"weight decay {method.weight_decay:g}; batches of {method.batch_size}), and {kept} was kept"
    )


def _cut_off(score: scores.ExistingScore | scores.ClinicalModel | scores.BuiltinModel) -> str:
    given = score.threshold is not None
    return (
        f", with a threshold of {value_text(score.threshold)}"
        if given
        else ", with a threshold set on non-test patients"
    )


@describe.register
def _(method: scores.ExistingScore, results: Results) -> str:
    order = f", in the order {listing(map(printable, method.order))}" if method.order else ""
    turned = ", where lower values count as more suspicious" * (method.higher == "benign")
    return f"the column “{results.words.column(method.column)}”{order}{turned}{_cut_off(method)}"


@describe.register
def _(method: scores.ClinicalModel, results: Results) -> str:
    return f"the {method.model.title()} model with its published coefficients {cite(method.model)}{_cut_off(method)}"


@describe.register
def _(method: scores.BuiltinModel, results: Results) -> str:
    return _builtin(method.model) + _cut_off(method)
