"""The networks, each with its settings and traits."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from nodulelab.builtin.settings import Builtin
from nodulelab.features.settings import Channel, Hog, Lbp
from nodulelab.guards.errors import suggestion
from nodulelab.imaging.settings import Crop, ImageMethod, Range
from nodulelab.methods.method import UsersMethod, one_of
from nodulelab.methods.settings import Count, Positive, Settings, plain

CHANNELS = ("grey", "mask", "lbp", "hog")
Maps = Annotated[int, Field(ge=1, le=1024)]
Units = Annotated[int, Field(ge=1, le=8192)]
Dropped = Annotated[float, Field(ge=0, lt=1)]
Side = Annotated[int, Field(ge=16, le=256)]


def _channels(text: str) -> str:
    text = text.lower().replace(" ", "").replace("gray", "grey")
    for name in text.split("+"):
        if name not in CHANNELS:
            raise ValueError(f"unknown channel '{name}'. {suggestion(name, CHANNELS)}")
    return text


class Training(Settings):
    epochs: Count = 25
    """Passes over the training rows."""
    epoch_images: Count = 1
    """A smaller training part is repeated to about this many images per epoch."""
    keep: Literal["best", "last"] = "best"
    """The epoch that validates `best`, or the `last`."""
    batch_size: Annotated[int, Field(ge=2)] = 64
    """Images per step."""
    learning_rate: Positive = 0.001
    """Of Adam."""
    weight_decay: Annotated[float, Field(ge=0)] = 0
    """Decoupled, as in AdamW."""
    schedule: Literal["constant", "cosine"] = "constant"
    """`cosine` warms up, then falls to zero."""


class Architecture(ImageMethod, Training):
    """Its function takes `channels` and the settings that its class adds, and returns layers up to the embedding."""

    named_by = "architecture"
    # False for one that only learns an embedding, by reconstructing its input.
    classifies: ClassVar[bool] = True
    # Faster, but code that calls `.view` on its maps cannot work with it.
    channels_last: ClassVar[bool] = True
    # Of one channel on one core: a third or less of what the benchmark measures without bfloat16.
    pixels_per_second: ClassVar[float] = 1e5

    architecture: str
    """One of those below, `timm/<name>`, or `mine.py:function`."""
    window_hu: Range = (-1000, 400)
    """By default the study's."""
    channels: Annotated[str, AfterValidator(_channels)] = "grey"
    """Any of `grey`, `mask`, `lbp` and `hog`, joined by `+`."""
    hog_cell_px: Annotated[int, Field(ge=4)] = 8
    """Side of a HOG cell."""
    hog_orientations: Annotated[int, Field(ge=2, le=64)] = 16
    """Unsigned directions."""
    lbp_points: Annotated[int, Field(ge=4, le=24)] = 16
    """Neighbours at radius 1."""

    @property
    def channel_names(self) -> list[str]:
        return self.channels.split("+")

    @property
    def channel_maps(self) -> dict[str, Channel]:
        """The channels that are computed and cached before training."""
        shared: dict[str, Any] = {"crop": self.crop, "window_hu": self.window_hu, "region": self.region}
        known = {
            "hog": lambda: Hog(**shared, cell_px=self.hog_cell_px, orientations=self.hog_orientations),
            "lbp": lambda: Lbp(**shared, points=self.lbp_points),
        }
        return {name: known[name]() for name in self.channel_names if name in known}

    @property
    def uses_masks(self) -> bool:
        return self.region != "whole" or "mask" in self.channel_names

    @property
    def starting_weights(self) -> str | None:
        """The name under which the weights rule fetches what it starts from."""
        return None

    @property
    def layer_arguments(self) -> dict[str, Any]:
        """What its function gets beside the number of channels."""
        return self.arguments(beyond=Architecture)

    @property
    def trains_layers(self) -> bool:
        """False if only the output layer learns."""
        return True

    @property
    def smallest_crop_px(self) -> int:
        return 1

    @property
    def seconds_per_image(self) -> float:
        return self.crop.size_px**2 * self.crop.planes / self.pixels_per_second

    @model_validator(mode="after")
    def _layers_fit(self) -> Self:
        side = self.crop.size_px
        if side < self.smallest_crop_px:
            raise ValueError(
                f"with these settings, {self.name} needs a crop of {self.smallest_crop_px} pixels or more, not {side}."
            )
        if self.channel_maps and self.crop.view == "volume":
            raise ValueError("the channels lbp and hog are pictures of planes, not of a volume.")
        if "hog" in self.channel_names and self.hog_cell_px > side:
            raise ValueError(f"a HOG cell of {self.hog_cell_px} pixels does not fit a crop of {side}.")
        return self


class ThreeBlock(Architecture):
    implemented_by = "nodulelab.networks.architectures:three_block"
    pixels_per_second = 1e6

    architecture: Literal["three_block"] = "three_block"
    maps: Maps = 32
    """Of the first block; doubled in each later one."""
    kernel: Count = 3
    """Side of the convolutions."""
    hidden: Units = 128
    """Units of the embedding."""

    @property
    def smallest_crop_px(self) -> int:
        return 7 * self.kernel + 1


class Branch(Architecture):
    first_maps: Maps = 48
    """Of the first convolution."""
    maps: Maps = 96
    """Of the second and third."""
    kernel: Count = 3
    """Side of the convolutions."""
    hidden: Units = 1000
    """Units of the embedding."""
    dropout: Dropped = 0.25
    """After each pooling."""
    dense_dropout: Dropped = 0.5
    """After the embedding."""

    @property
    def smallest_crop_px(self) -> int:
        return 4 * self.kernel


class SingleBranch(Branch):
    implemented_by = "nodulelab.networks.architectures:single_branch"

    architecture: Literal["single_branch"] = "single_branch"


class MultiBranch(Branch):
    implemented_by = "nodulelab.networks.architectures:multi_branch"

    architecture: Literal["multi_branch"] = "multi_branch"
    short_branches: bool = True
    """Leave out the LBP and HOG branches' first convolution."""

    @property
    def layer_arguments(self) -> dict[str, Any]:
        return super().layer_arguments | {"names": self.channel_names}

    @property
    def seconds_per_image(self) -> float:
        return super().seconds_per_image * len(self.channel_names)


class Resnet(Architecture):
    implemented_by = "nodulelab.networks.resnets:resnet"

    architecture: Literal["resnet"] = "resnet"
    depth: Literal[8, 14, 20, 32, 44, 56, 110, 164] = 20
    """Layers."""

    @property
    def seconds_per_image(self) -> float:
        return super().seconds_per_image * self.depth / 20


class MultiCrop(Architecture):
    implemented_by = "nodulelab.networks.architectures:multi_crop"
    pixels_per_second = 5e5

    architecture: Literal["multi_crop"] = "multi_crop"
    maps: Maps = 64
    """Of each convolution."""
    hidden: Units = 32
    """Units of the embedding."""

    @property
    def smallest_crop_px(self) -> int:
        return 16


class Autoencoder(Architecture):
    implemented_by = "nodulelab.networks.architectures:autoencoder"
    classifies = False
    pixels_per_second = 1e6

    architecture: Literal["autoencoder"] = "autoencoder"
    hidden: Units = 200
    """Units of the embedding."""


class Augmented(Architecture):
    """Looks through a field of view that is turned, mirrored, shifted and scaled in training."""

    smallest_input_px: ClassVar[int] = 1

    field_mm: Positive | None = 32
    """Width of the field of view, or `null` for the whole crop."""
    input_px: Side | None = 32
    """Pixels across that field, or `null` for as many as the crop has there."""
    zoom: Annotated[float, Field(ge=0, le=1)] = 0.1
    """Training images are scaled by up to this share."""
    vary_quality: bool = False
    """Training images are blurred or sharpened, and vary in noise and contrast, as scanners do."""

    @property
    def layer_arguments(self) -> dict[str, Any]:
        return self.arguments(beyond=Augmented)

    @property
    def field_share(self) -> float:
        """The field of view's part of the crop's width."""
        spacing_mm = self.crop.spacing_mm
        return self.field_mm / (self.crop.size_px * spacing_mm) if self.field_mm and spacing_mm else 1

    @property
    def side_px(self) -> int:
        """Of what the layers get."""
        return self.input_px or max(1, round(self.field_share * self.crop.size_px))

    @property
    def seconds_per_image(self) -> float:
        return self.side_px ** (3 if self.crop.view == "volume" else 2) / self.pixels_per_second

    @model_validator(mode="after")
    def _field_fits(self) -> Self:
        if self.field_mm and self.field_mm > self.crop.size_px * (self.crop.spacing_mm or 0):
            raise ValueError(
                f"field_mm {plain(self.field_mm)} needs a crop with a spacing_mm that is at least as wide."
            )
        if self.side_px < self.smallest_input_px:
            raise ValueError(f"{self.name} needs an input_px of {self.smallest_input_px} or more, not {self.side_px}.")
        return self


class Compact(Augmented):
    implemented_by = "nodulelab.networks.architectures:compact"
    pixels_per_second = 2e5
    smallest_input_px = 8

    architecture: Literal["compact"] = "compact"
    maps: Maps = 32
    """Of the first stage; doubled in each later one."""
    dropout: Dropped = 0.1
    """After the embedding."""


class Compact3d(Augmented):
    implemented_by = "nodulelab.networks.architectures:compact_3d"
    views = ("volume",)
    pixels_per_second = 2e6
    smallest_input_px = 15

    architecture: Literal["compact_3d"] = "compact_3d"
    crop: Crop = Crop(view="volume", size_px=48, spacing_mm=1)
    """Overrides keys of the study's `crop`. Its view must be `volume`."""
    maps: Maps = 16
    """Of the first stage; doubled in each later one."""
    dropout: Dropped = 0.1
    """After the embedding."""


class Pretrained(Augmented):
    implemented_by = "nodulelab.networks.resnets:pretrained"
    pixels_per_second = 3e5

    architecture: Literal["pretrained"] = "pretrained"
    input_px: Side | None = 64
    """Pixels across that field."""
    start_from: Builtin | None = None
    """A ready-made classifier whose weights it starts from, in place of ImageNet's."""

    @property
    def starting_weights(self) -> str | None:
        return None if self.start_from else "resnet18"

    @property
    def builtins(self) -> Sequence[str]:
        return (self.start_from,) if self.start_from else ()

    @property
    def layer_arguments(self) -> dict[str, Any]:
        return {"grey": self.channel_names.index("grey") if "grey" in self.channel_names else 0}


class Timm(Augmented):
    implemented_by = "nodulelab.networks.backbones:timm_backbone"
    needs_trial = True

    field_mm: Positive | None = None
    """Width of the field of view, or `null` for the whole crop."""
    input_px: Side | None = 64
    """Pixels across that field."""
    frozen: bool = False
    """Keep the backbone's weights as they are, and train only the output layer."""

    @classmethod
    def answers_to(cls, name: str) -> bool:
        return bool(re.fullmatch(r"timm/\w[\w.-]*", name))

    @property
    def starting_weights(self) -> str:
        return self.architecture

    @property
    def layer_arguments(self) -> dict[str, Any]:
        return {"name": self.architecture.removeprefix("timm/"), "side_px": self.side_px}

    @property
    def trains_layers(self) -> bool:
        return not self.frozen


class UsersArchitecture(Augmented, UsersMethod):
    views = ("axial", "orthogonal", "volume")
    channels_last = False

    field_mm: Positive | None = None
    """Width of the field of view, or `null` for the whole crop."""
    input_px: Side | None = None
    """Pixels across that field, or `null` for as many as the crop has there."""


ARCHITECTURES: tuple[type[Architecture], ...] = (
    *(ThreeBlock, SingleBranch, MultiBranch, Resnet, MultiCrop, Autoencoder),
    *(Compact, Compact3d, Pretrained, Timm, UsersArchitecture),
)


def architecture(given: Any) -> Architecture:
    return one_of(given, ARCHITECTURES)


AnyArchitecture = Annotated[SerializeAsAny[Architecture], BeforeValidator(architecture)]
