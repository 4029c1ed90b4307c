"""The feature sets and image channels, each with its settings and traits."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

import nodulelab.builtin.settings as builtin
from nodulelab.cohorts.names import column_name
from nodulelab.features.parameters import read_parameters
from nodulelab.imaging.settings import Crop, ImageMethod, Range, Region
from nodulelab.methods import code
from nodulelab.methods.method import Method, UsersMethod, one_of
from nodulelab.methods.settings import Count, Distinct, Settings

RadiomicClass = Literal["shape", "firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"]
# Beyond this many sigmas, tissue changes a LoG image by less than a thousandth of a HU.
LOG_REACH = 10
WAVELET_REACH_PX = 3
# The settings whose place a parameter file takes.
IN_PARAMETERS = ("classes", "bin_width_hu", "bin_count", "filters", "log_sigmas_mm")


class FeatureSet(Method):
    named_by = "kind"

    kind: str
    """What is computed: one of those below, or `mine.py:function`."""

    @property
    def prefix(self) -> str:
        """What its columns and its folder begin with."""
        return self.kind


class ImageFeatures(FeatureSet, ImageMethod):
    """Its function takes crops of one plane or a volume, and these settings, and returns a row for each crop."""

    seconds_per_nodule: ClassVar[float] = 0.01

    @property
    def reach_mm(self) -> float | None:
        """How far beyond the mask it looks, if it must see all of the mask whatever the crop's size."""
        return None

    @property
    def filters_images(self) -> bool:
        """Whether tissue beyond the region shows in its values. Every nodule is then cut anew from its scan."""
        return False

    @property
    def function(self) -> str:
        """What computes the table: for a user's set, the loop that calls their function on each nodule."""
        return self.reference

    @property
    def scan_function(self) -> str | None:
        """What measures a nodule's masks on the scan itself, for a set that no crop can serve."""
        return None

    @property
    def references(self) -> tuple[str, ...]:
        return (self.reference, self.function, *filter(None, [self.scan_function]))


class Texture(ImageFeatures):
    window_hu: Range = (-1000, 400)
    """By default the study's."""
    levels: Annotated[int, Field(ge=2, le=256)] = 32
    """Grey levels over the window."""


class Glcm(Texture):
    implemented_by = "nodulelab.features.texture:glcm"

    kind: Literal["glcm"] = "glcm"
    distances: Annotated[list[Count], Field(min_length=1), Distinct] = [1, 2, 3, 4]
    """In whole pixels along each axis."""

    @model_validator(mode="after")
    def _distances_fit(self) -> Self:
        if max(self.distances) >= self.crop.size_px:
            raise ValueError(f"the distance {max(self.distances)} does not fit a crop of {self.crop.size_px} pixels.")
        return self


class Glrlm(Texture):
    implemented_by = "nodulelab.features.texture:glrlm"

    kind: Literal["glrlm"] = "glrlm"


class Radiomics(ImageFeatures):
    implemented_by = "nodulelab.features.radiomic:radiomic"
    views = ("axial", "orthogonal", "volume")
    needs_masks = True

    kind: Literal["radiomics"] = "radiomics"
    region: Literal["any", "half", "all"] = "half"
    """By default the study's, or `half` if that is `whole`."""
    rim_mm: Annotated[float, Field(ge=0, le=20)] = 0
    """Above 0, measure a rim this wide around the mask instead."""
    classes: Annotated[list[RadiomicClass], Field(min_length=1), Distinct] = list(get_args(RadiomicClass))
    """pyradiomics' feature classes."""
    bin_width_hu: Annotated[float, Field(ge=5)] = 25
    """Width of a grey level."""
    bin_count: Annotated[int, Field(ge=2, le=256)] | None = None
    """Instead of a width: this many grey levels between each region's lowest and highest value."""
    filters: Annotated[list[Literal["wavelet", "log"]], Distinct] = []
    """Filtered images, in which all classes but shape are measured too."""
    log_sigmas_mm: Annotated[list[Annotated[float, Field(ge=0.1, le=10)]], Field(min_length=1), Distinct] = [1, 2, 3]
    """The scales of the filter `log`."""
    parameters: Annotated[dict[str, Any] | None, BeforeValidator(read_parameters)] = None
    """A pyradiomics parameter file, or its content. It takes the place of the crop, classes, bins and filters."""

    @model_validator(mode="before")
    @classmethod
    def _parameters_see_volumes(cls, given: Any) -> Any:
        """The view is what tells an exported model that it needs volumes."""
        if isinstance(given, Mapping) and given.get("parameters") is not None:
            crop = Crop.model_validate(given.get("crop", {}))
            return {**given, "crop": crop.dump() | {"view": "volume", "spacing_mm": crop.spacing_mm or 1}}
        return given

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        changed = [key for key in IN_PARAMETERS if getattr(self, key) != Radiomics.model_fields[key].default]
        if self.parameters is not None and changed:
            raise ValueError(f"'parameters' takes the place of '{changed[0]}'. Set that in the parameter file.")
        if {"bin_width_hu", "bin_count"} <= set(changed):
            raise ValueError("give 'bin_width_hu' or 'bin_count', not both.")
        if "log_sigmas_mm" in changed and "log" not in self.filters:
            raise ValueError("'log_sigmas_mm' needs 'log' among the 'filters'.")
        return self

    def dump(self) -> dict[str, Any]:
        """Without the defaults that do not apply, which the report would state as facts."""
        unused = {"bin_width_hu": self.bin_count is not None, "log_sigmas_mm": "log" not in self.filters}
        unused |= dict.fromkeys(IN_PARAMETERS if self.parameters is not None else (), True)
        return {key: value for key, value in super().dump().items() if not unused.get(key)}

    @property
    def seconds_per_nodule(self) -> float:  # type: ignore[override]
        return 1 if self.parameters is None else 30

    @property
    def needs_trial(self) -> bool:  # type: ignore[override]
        return self.parameters is not None

    @property
    def reference(self) -> str:
        return self.implemented_by if self.parameters is None else "nodulelab.features.extraction:from_crops"

    @property
    def scan_function(self) -> str | None:
        return None if self.parameters is None else "nodulelab.features.extraction:from_scan"

    @property
    def filters_images(self) -> bool:
        return bool(self.filters)

    @property
    def reach_mm(self) -> float:
        """A scan's own pixels count as 1 mm, since crops have a few pixels to spare."""
        reaches = {
            "wavelet": WAVELET_REACH_PX * (self.crop.spacing_mm or 1),
            "log": LOG_REACH * max(self.log_sigmas_mm),
        }
        return self.rim_mm + max((reaches[name] for name in self.filters), default=0)


class BuiltinScore(ImageFeatures):
    """A ready-made classifier's log-odds."""

    implemented_by = "nodulelab.models.builtin_scores:log_odds"
    seconds_per_nodule = 0.05

    kind: builtin.Builtin
    crop: Crop = builtin.CROP
    """Always the one that it was trained on."""
    region: Region = "whole"
    """Always `whole`."""

    @model_validator(mode="before")
    @classmethod
    def _as_it_was_trained(cls, given: Any) -> Any:
        return {**given, "crop": builtin.CROP, "region": "whole"} if isinstance(given, Mapping) else given

    @property
    def prefix(self) -> str:
        return builtin.score_column(self.kind)

    @property
    def builtins(self) -> Sequence[str]:
        return (self.kind,)


class UsersFeatures(ImageFeatures, UsersMethod):
    views = ("axial", "orthogonal", "volume")
    seconds_per_nodule = 1

    region: Region = "half"
    """The mask that your function gets. By default the study's, or `half` if that is `whole`."""

    @property
    def reach_mm(self) -> float | None:
        return 0 if self.uses_masks else None

    @property
    def prefix(self) -> str:
        return code.parts(self.kind)[1]

    @property
    def function(self) -> str:
        return "nodulelab.features.users:per_nodule"


class TableFeatures(FeatureSet):
    """Its function takes the nodule table and these settings."""

    needs_sizes: ClassVar[bool] = False

    @property
    def needed_columns(self) -> Sequence[str]:
        return ()

    @property
    def takes_all_columns(self) -> bool:
        return False

    def for_cohort(self, own_columns: Sequence[str]) -> Self:
        """These settings, with whatever they leave to the cohort filled in."""
        return self


class Columns(TableFeatures):
    implemented_by = "nodulelab.features.tables:named_columns"

    kind: Literal["columns"] = "columns"
    columns: Annotated[list[Annotated[str, AfterValidator(column_name)]], Field(min_length=1), Distinct] | None = None
    """Columns of the cohort's table, such as age. By default all that you added, but ids, site and scanner."""

    @property
    def needed_columns(self) -> Sequence[str]:
        return self.columns or ()

    @property
    def takes_all_columns(self) -> bool:
        return self.columns is None

    def for_cohort(self, own_columns: Sequence[str]) -> Self:
        return self.model_copy(update={"columns": list(own_columns)}) if self.columns is None else self


class Size(TableFeatures):
    implemented_by = "nodulelab.features.tables:log_size"
    needs_sizes = True

    kind: Literal["size"] = "size"


class Acquisition(TableFeatures):
    implemented_by = "nodulelab.features.tables:acquisition"

    kind: Literal["acquisition"] = "acquisition"


class Channel(ImageMethod):
    """A picture of each crop that a network takes beside the grey one. Its function takes 8-bit images."""

    named_by = "kind"
    seconds_per_nodule: ClassVar[float] = 0.01

    kind: str
    window_hu: Range = (-1000, 400)

    @property
    def prefix(self) -> str:
        return self.kind


class Hog(Channel):
    implemented_by = "nodulelab.features.channels:hog_maps"

    kind: Literal["hog"] = "hog"
    cell_px: int
    orientations: int


class Lbp(Channel):
    implemented_by = "nodulelab.features.channels:lbp_maps"

    kind: Literal["lbp"] = "lbp"
    points: int


FEATURE_SETS: tuple[type[FeatureSet], ...] = (
    *(Glcm, Glrlm, Radiomics, BuiltinScore),
    *(Columns, Size, Acquisition, UsersFeatures),
)


def feature_set(given: Any) -> FeatureSet:
    return one_of(given, FEATURE_SETS)


def image_features(given: Any) -> ImageFeatures:
    settings = feature_set(given)
    assert isinstance(settings, ImageFeatures), "only these are computed from crops"
    return settings


def channel(given: Any) -> Channel:
    return one_of(given, (Hog, Lbp))


AnyFeatureSet = Annotated[SerializeAsAny[FeatureSet], BeforeValidator(feature_set)]


class Inputs(Settings):
    """Some of a study's feature sets and embeddings: their `names` in order, and the shards of those on disk."""

    study: str
    cohort: str
    names: list[str]
    features: dict[str, AnyFeatureSet]
    files: dict[str, list[str]]
    repeats: dict[str, list[str]]
    withheld: list[str]
