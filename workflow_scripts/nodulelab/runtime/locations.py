"""Where the library, the workflow and its environments live."""

from pathlib import Path

from platformdirs import user_cache_path

LIBRARY = Path(__file__).resolve().parents[1]
# A wheel carries the workflow inside the package; a checkout has it around the package.
WORKFLOW = LIBRARY / "workflow" if (LIBRARY / "workflow").is_dir() else LIBRARY.parents[1]
CACHE = user_cache_path("nodulelab")
ENVIRONMENTS = CACHE / "envs"
