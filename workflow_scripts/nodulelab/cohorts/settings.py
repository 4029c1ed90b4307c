"""The cohort formats, each with its settings and its reader."""

import math
import os
import re
import zipfile
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from nodulelab.cohorts.mapping import checked_columns
from nodulelab.methods.method import Method, one_of
from nodulelab.methods.settings import Positive, Seed, Settings

Coordinates = Literal["lps", "ras", "voxel"]
WORKBOOK_BYTES_PER_ROW = 500
OUTLINING, SCORING = "nodulelab.outlining.cohort:with_outlines", "nodulelab.models.builtin_scores:scores"


def _rows(table: Path) -> int:
    """Roughly, and without the libraries that read tables."""
    if not table.is_file():
        return 0
    if zipfile.is_zipfile(table):
        with zipfile.ZipFile(table) as archive:
            return max((entry.file_size for entry in archive.infolist()), default=0) // WORKBOOK_BYTES_PER_ROW
    with table.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b"")) - 1


class Simulation(Settings):
    patients: Annotated[int, Field(ge=1, le=2000)] = 60
    """One scan each."""
    seed: Seed = 0
    """Of the random draws."""


class Format(Method):
    """Its function reads the source into a ledger."""

    named_by = "format"
    is_folder: ClassVar[bool] = True
    has_images: ClassVar[bool] = True
    has_volumes: ClassVar[bool] = True
    # Up to this many of what `count` counts are one job's work.
    per_shard: ClassVar[int] = 100

    format: str
    """How the cohort is stored."""
    path: Annotated[str, AfterValidator(lambda text: str(Path(text.replace("\\", "/")).expanduser()))] | None = None
    """Its folder or table, from the folder where the run starts."""
    shards: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Jobs into which cropping and features are divided. By default they grow with the cohort."""
    outline: bool | None = None
    """Whether a model outlines every nodule. By default it does where none has a mask; for patches only if a study
    uses masks or sizes, and not for `luna16`."""

    @property
    def simulation(self) -> Simulation | None:
        return None

    def outlining(self, needed: bool) -> bool | None:
        """As `Additions.outline`. `needed` says whether some study would use masks or sizes."""
        return self.outline

    def conventions(self) -> dict[str, Any]:
        """The settings that say how its sheet is written, which an exported model remembers."""
        return {}

    def count(self, path: Path) -> int:
        return _rows(path)

    def shard_count(self) -> int:
        """Both the number of shards and their size grow with the root of the cohort's size."""
        return self.shards or math.ceil(
            math.sqrt(max(1, self.count(Path(self.path)) if self.path else 1) / self.per_shard)
        )


class Sampled(Format):
    negatives_per_positive: Positive | None = None
    """Negatives are sampled down to this many per positive, in tests too. `null` keeps all."""
    seed: Seed = 0
    """Of that draw."""


class OwnSheet(Sampled):
    """A format whose sheet the user wrote."""

    columns: Annotated[dict[str, str | None], BeforeValidator(checked_columns)] = {}
    """Which of the sheet's headings is which, and paths built from cells: `{patient_id: ID, image: "ct/{ID}.nii"}`."""

    def conventions(self) -> dict[str, Any]:
        """An absolute path is of this machine alone, and may not be shared."""
        return {
            "columns": {name: text for name, text in self.columns.items() if not re.match(r"[/~\\]|\w:", text or "")}
        }


class Public(Format):
    simulated_by: ClassVar[str]
    per_shard = 16

    simulate: Simulation | None = None
    """In place of `path`, simulate a cohort and write it in this format."""

    @property
    def simulation(self) -> Simulation | None:
        return self.simulate

    def count(self, path: Path) -> int:
        """Scans: each is a .mhd file, or a folder of slices."""
        walk = os.walk(path)
        return sum(sum(name.endswith(".mhd") for name in files) or not folders for _, folders, files in walk)


class Table(OwnSheet):
    implemented_by = "nodulelab.cohorts.table:read"
    is_folder = False

    format: Literal["table"] = "table"
    coordinates: Coordinates = "lps"
    """What `x`, `y` and `z` are: LPS or RAS millimetres, or voxel indices from 0."""
    mask_values: Literal["labels", "votes"] = "labels"
    """Whether a mask's values tell segments apart, or count the readers who include each voxel."""

    def conventions(self) -> dict[str, Any]:
        return super().conventions() | {"mask_values": self.mask_values}


class Patches(OwnSheet):
    implemented_by = "nodulelab.cohorts.patches:read"
    has_volumes = False
    per_shard = 10_000

    format: Literal["patches"] = "patches"

    def outlining(self, needed: bool) -> bool | None:
        return self.outline if needed else bool(self.outline)

    def count(self, path: Path) -> int:
        return _rows(path / "nodules.csv")


class Features(OwnSheet):
    implemented_by = "nodulelab.cohorts.features:read"
    is_folder = has_images = has_volumes = False

    format: Literal["features"] = "features"

    def outlining(self, needed: bool) -> bool:
        return False

    def count(self, path: Path) -> int:
        return 1


class Lidc(Public):
    implemented_by = "nodulelab.cohorts.lidc:read"
    simulated_by = "nodulelab.simulation.lidc:write_cohort"

    format: Literal["lidc"] = "lidc"


class Luna16(Public, Sampled):
    implemented_by = "nodulelab.cohorts.luna16:read"
    simulated_by = "nodulelab.simulation.luna16:write_cohort"

    format: Literal["luna16"] = "luna16"
    candidates: str = "candidates.csv"
    """The list of candidates in the folder."""
    negatives_per_positive: Positive | None = 5
    """Negatives are sampled down to this many per positive, in tests too. `null` keeps all."""

    def outlining(self, needed: bool) -> bool:
        return bool(self.outline)


class Additions(Settings):
    """What a cohort's studies need of the shipped models. An `outline` of None means: if no nodule has a mask."""

    outline: bool | None
    recognise: bool
    scores: list[str]

    @property
    def references(self) -> tuple[str, ...]:
        return (OUTLINING,) * (self.outline is not False)

    @property
    def scoring_references(self) -> tuple[str, ...]:
        """Apart from the others, so that asking for a score does not outdate what was read from the scans."""
        return (SCORING,) * bool(self.scores)


FORMATS: tuple[type[Format], ...] = (Table, Features, Patches, Lidc, Luna16)


def cohort_format(given: Any) -> Format:
    return one_of(given, FORMATS)


def _with_source(cohort: Format) -> Format:
    if (cohort.path is None) == (cohort.simulation is None):
        raise ValueError("give a 'path'" + (", or 'simulate', but not both." if cohort.path else "."))
    return cohort


AnyCohort = Annotated[SerializeAsAny[Format], BeforeValidator(cohort_format), AfterValidator(_with_source)]
