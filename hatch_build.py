"""Puts the workflow inside the wheel's package. An editable install uses the checkout's files instead."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

WORKFLOW = ("Snakefile", "config.yaml", "envs", "presets", "profiles", "rules", "workflow_scripts/*.py")


class WorkflowHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "standard":
            for path in (path for pattern in WORKFLOW for path in Path(self.root).glob(pattern)):
                build_data["force_include"][str(path)] = f"nodulelab/workflow/{path.relative_to(self.root)}"
