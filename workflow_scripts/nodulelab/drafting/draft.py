"""What `nodulelab init` has worked out, and the config that follows from it."""

from dataclasses import dataclass, field

import pandas as pd
import yaml

COHORT = "hospital"


def quoted(text: str | None) -> str:
    """As one YAML value on one line, whatever it holds."""
    return "null" if text is None else yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**20).strip()


def some(words: list[str], most: int = 6) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if words[most:] else "")


@dataclass
class Draft:
    """`table` is None where the user's own sheet is the table. `class_words` are those that only the user can sort."""

    path: str
    has_images: bool = True
    table: pd.DataFrame | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    coordinates: str | None = None
    class_words: list[str] = field(default_factory=list)
    further: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)

    def config(self) -> str:
        lines = ["# Drafted by nodulelab init. Start the study with: nodulelab run", "cohorts:", f"  {COHORT}:"]
        lines += [f"    format: {'table' if self.has_images else 'features'}", f"    path: {quoted(self.path)}"]
        if self.coordinates:
            lines.append(f"    coordinates: {self.coordinates}  # of x, y and z: lps, ras or voxel")
        if self.columns:
            lines.append("    columns:  # nodulelab's name, and your heading; null sets a column aside")
            lines += [
                f"      {name if name.isascii() else quoted(name)}: {quoted(text)}"
                for name, text in self.columns.items()
            ]
        lines += ["", "studies:", "  - name: first", f"    cohort: {COHORT}"]
        lines.append(f"    preset: {'radiomics' if self.has_images else 'tabular'}")
        if self.class_words:
            lines += [
                "    labels:",
                f"      # Put each of these into one of the lists: {some(list(map(quoted, self.class_words)), 40)}",
                *(f"      {side}: []" for side in ("positive", "negative", "ignore")),
            ]
        if self.further and self.has_images:
            lines += [
                "",
                "    # To add clinical columns, keep those known before the diagnosis, and remove the # signs:",
                "    # features:",
                f"    #   clinical: {{kind: columns, columns: [{', '.join(map(quoted, self.further[:12]))}]}}",
                "    # models:",
                "    #   with_clinical: {classifier: logistic, features: [nodule, rim, clinical]}",
            ]
        return "\n".join(lines) + "\n"
