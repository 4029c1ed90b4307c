"""What a run says last: its findings and the pages to open, or why it stopped."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from nodulelab.launcher.progress import Job
from nodulelab.runtime import logs
from nodulelab.storage.layout import CohortFiles, StudyFiles

STOPPED = "nodulelab stopped"
MOST_CAUSES = 3


class Page(NamedTuple):
    title: str
    kind: str
    path: Path
    headline: Path

    @property
    def outdated(self) -> Path:
        return self.path.with_suffix(".outdated.html")

    def set_aside(self) -> None:
        """Before any job starts, so that no failure or kill leaves the page looking current."""
        if self.path.exists():
            self.path.replace(self.outdated)
        self.headline.unlink(missing_ok=True)

    def finding(self) -> str:
        return f"{self.title}\n{self.headline.read_text(encoding='utf-8').strip()}\n{self.kind}: {self.path}"

    def caution(self) -> str:
        return f"{self.title} is not up to date. Its files may be an earlier run's, whose page is now {self.outdated}"


def page_of(rule: str, wildcards: Mapping[str, str]) -> Page | None:
    if rule == "quality_sheet":
        cohort = CohortFiles.named(wildcards["cohort"])
        return Page(f"Cohort {wildcards['cohort']}", "Quality control", cohort.quality, cohort.headline)
    if rule == "report_study":
        study = StudyFiles.named(wildcards["study"])
        return Page(f"Study {wildcards['study']}", "Report", study.report, study.headline)
    return None


def outdated_by(job: Job) -> Page | None:
    """Until a study's folds are listed, the jobs that follow are not known, its report's among them."""
    return page_of("report_study" if job.rule == "list_folds" else job.rule, job.wildcards)


def _unlogged(name: str, told: str, output: str) -> str:
    """Of a job that ended without a word in its log. `told` is Snakemake's account, and `output` what jobs printed."""
    # A full disk may have had no room for its log.
    if found := re.findall(rf"^\[{re.escape(name)}\] {logs.ERROR_PREFIX}(.*)", output, re.MULTILINE):
        return str(found[-1])
    if re.search(r"SIGKILL|exit status 137|OUT_OF_MEMORY", told):
        return "The job was killed, most often for lack of memory. Give it more, or run with fewer --cores."
    if "non-zero exit status" in told and (found := re.findall(r"^Traceback .*\n(?: .*\n)*.*", output, re.MULTILINE)):
        return str(found[-1])
    # The command that started the job, with its environment's path, says nothing to a user.
    return re.sub(r"Command '.*' (returned|died)", r"The job \1", told, flags=re.DOTALL).strip() or "It gave no reason."


def causes(failed: Iterable[tuple[Job, str]], output: str) -> list[str]:
    """Each distinct cause once, however many jobs and retries it ended."""
    found: dict[str, str] = {}
    for job, told in failed:
        said = logs.stop_message(job.log, (job.started or 0) - 1)
        name = " ".join([job.rule, *job.wildcards.values()])
        where = f"{STOPPED} in the stage {job.stage} ({job.log if said else name}):"
        found.setdefault(said or _unlogged(name, told, output), where)
    shown = [f"{where}\n{cause}" for cause, where in found.items()][:MOST_CAUSES]
    return shown + [f"The full log has {len(found) - MOST_CAUSES} more causes."] * (len(found) > MOST_CAUSES)
