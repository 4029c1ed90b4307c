"""Which part of a scan a method looks at."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, model_validator

from nodulelab.methods.method import Method
from nodulelab.methods.settings import Settings, plain

View = Literal["axial", "orthogonal", "volume"]
Region = Literal["whole", "any", "half", "all"]


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError(f"{plain(pair)} must run from low to high.")
    return pair


Range = Annotated[tuple[float, float], AfterValidator(_ascending)]


class Crop(Settings):
    size_px: Annotated[int, Field(ge=8, le=256)] = 50
    """Pixels along each side."""
    spacing_mm: Annotated[float, Field(ge=0.1, le=5)] | None = None
    """Pixel size, or `null` for the scan's own."""
    view: View = "axial"
    """One plane, three, or a cube. Cohorts of patches give `axial` in any case."""

    @property
    def name(self) -> str:
        spacing = f"{plain(self.spacing_mm)}mm" if self.spacing_mm else "native"
        return f"{self.view}-{self.size_px}px-{spacing}"

    @property
    def planes(self) -> int:
        return {"axial": 1, "orthogonal": 3, "volume": self.size_px}[self.view]


class ImageMethod(Method):
    """A method that looks at crops."""

    views: ClassVar[tuple[View, ...]] = ("axial", "orthogonal")
    # Without masks it has nothing to work on, where others take the whole crop.
    needs_masks: ClassVar[bool] = False

    crop: Crop = Crop()
    """Overrides keys of the study's `crop`."""
    region: Region = "whole"
    """By default the study's."""

    @property
    def uses_masks(self) -> bool:
        return self.region != "whole"

    @model_validator(mode="after")
    def _fits_its_crop(self) -> ImageMethod:
        if self.crop.view not in self.views:
            raise ValueError(f"{self.name} takes the view {' or '.join(self.views)}, not '{self.crop.view}'.")
        if self.crop.view != "axial" and self.crop.spacing_mm is None:
            raise ValueError(f"the view '{self.crop.view}' needs a spacing_mm.")
        return self
