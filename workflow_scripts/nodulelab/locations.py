"""Where the workflow and its environments live."""

from pathlib import Path

from platformdirs import user_cache_path

WORKFLOW = Path(__file__).resolve().parents[2]
CACHE = user_cache_path("nodulelab")
ENVIRONMENTS = CACHE / "envs"
