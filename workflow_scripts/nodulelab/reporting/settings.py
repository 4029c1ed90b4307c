"""What a study's report shows, and in which words."""

from typing import Annotated

from nodulelab.methods.settings import Distinct, Settings, Share
from nodulelab.sampling.label_settings import Column, Word


class Report(Settings):
    classes: tuple[Word, Word] | None = None
    """What to call the negative and the positive class, such as `[benign, malignant]`. By default the labels' words."""
    names: dict[Word, Word] = {}
    """What to call any column, model or cohort, such as `{age: "Age (years)"}`."""
    characteristics: Annotated[list[Column], Distinct] | None = None
    """The columns of Table 1. By default size, acquisition, and your own columns if there are at most 20."""
    subgroups: Annotated[list[Column], Distinct] = []
    """Further columns to break the results down by, beside size, scanner, site, slice thickness and sex."""
    sensitivities: Annotated[list[Share], Distinct] = [0.9]
    """Further operating points. Each gets a threshold from held-out scores of development patients."""
