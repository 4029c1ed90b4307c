"""Shows a run by its stages, in place of Snakemake's account of each job, which stays in the log file."""

import logging
import os
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from nodulelab.guards.errors import counted
from nodulelab.launcher import ending
from nodulelab.launcher.progress import Job, Progress, duration
from nodulelab.launcher.screen import Screen
from nodulelab.launcher.stages import in_order, stage_of
from nodulelab.runtime import logs

# Of the 40 lines that a study may take in a pipe, the first and those of the ending are spoken for.
LINES_WHILE_RUNNING = 24
LINES_OF_A_WARNING = 6
FIRST_REMINDER_S = 30
STOPPING = ("Terminating processes on user request", "Will exit after finishing")


class Terminal(logging.Handler):
    """Follows Snakemake's log. Whatever runs no jobs, such as a dry run or `--report`, is left to Snakemake."""

    def __init__(self, workflow: Any, stream: logging.Handler | None) -> None:
        super().__init__()
        self.workflow, settings = workflow, workflow.output_settings
        wants_all = settings.verbose or settings.printshellcmds or settings.debug_dag or settings.show_failed_logs
        self.stream = None if wants_all else stream
        self.is_dry: bool = settings.dryrun
        self.is_quiet = bool({"all", "progress"} & {each.name.lower() for each in settings.quiet or ()})
        self.screen, self.progress = Screen(), Progress(time.time())
        self.log = next(map(Path, workflow.logger_manager.get_logfile()[-1:]), None)
        self.jobs: dict[int, Job] = {}
        self.active = self.leads = self.interrupted = False
        self.over = threading.Event()
        self.errors: list[str] = []
        self.told: dict[Job, str] = {}
        self.warned: set[str] = set()
        self.spare_lines, self.held_back = LINES_WHILE_RUNNING, 0

    @classmethod
    def attach(cls, workflow: Any) -> None:
        logger = workflow.logger_manager.logger
        logger.addFilter(lambda record: not str(record.msg).startswith("Assuming unrestricted shared filesystem"))
        stream = next((each for each in logger.handlers if each.name == "DefaultStreamHandler"), None)
        # First, so that it can silence the others from the very record that starts a run.
        logger.handlers.insert(0, cls(workflow, stream))

    def emit(self, record: logging.LogRecord) -> None:
        event, said = getattr(record, "event", None), str(record.msg or "")
        if event == "workflow_started":
            self._take_over()
        elif not self.active or self.is_dry:
            return
        elif event == "job_started":
            self._start(vars(record)["jobs"])
        elif event == "job_finished":
            self._finish(vars(record)["job_id"])
        elif event == "job_error":
            self._fail(vars(record)["jobid"], vars(record)["rule_msg"])
        elif record.levelno >= logging.ERROR:
            self.errors.append(said)
        elif said.startswith(STOPPING):
            self.interrupted = True
        elif record.levelno == logging.WARNING:
            self._warn(said.strip())
        elif said.startswith("Creating conda environment"):
            self._say("Building an environment for the jobs (once; a few minutes).")
        elif said.startswith("Nothing to be done"):
            self._say(said)

    def _take_over(self) -> None:
        self.active = True
        if self.stream and not (self.is_dry or self.workflow.execution_settings.debug):
            self.leads = True
            self.stream.addFilter(lambda _: False)

    def _say(self, text: str) -> None:
        if self.leads and not self.is_quiet:
            self.screen.show(text)

    def _warn(self, text: str, source: str = "") -> None:
        if text in self.warned:
            return
        self.warned.add(text)
        lines = f"{source}{text}".splitlines()
        if len(lines) > LINES_OF_A_WARNING:
            lines[LINES_OF_A_WARNING - 1 :] = ["  - and more, in the full log"]
        if len(lines) > self.spare_lines:
            self.held_back += 1
        else:
            self.spare_lines -= len(lines)
            self._say("\n".join(lines))

    def _pending(self) -> list[Any]:
        """A rule without a log only gathers files."""
        return [job for job in self.workflow.dag.needrun_jobs() if job.log]

    def _start(self, numbers: list[int]) -> None:
        is_first, now = not self.jobs, time.time()
        # Jobs are added once it is known which sites a study leaves out.
        if not self.jobs.keys() >= set(numbers):
            begun = {number: job for number, job in self.jobs.items() if job.started or job.ended}
            self.jobs = begun | {
                job.jobid: Job(job.rule.name, job.wildcards_dict, Path(job.log[0]), job.threads)
                for job in self._pending()
                if job.jobid not in begun
            }
            self.progress.jobs = list(self.jobs.values())
        for job in filter(None, map(self.jobs.get, numbers)):
            self.progress.start(job, now)
        if is_first and self.jobs:
            self._begin()
        elif is_first:
            self._warn("Nothing to be done.")

    def _remade(self) -> list[ending.Page]:
        pages = () if self.workflow.touch else map(ending.outdated_by, self.jobs.values())
        return [page for page in dict.fromkeys(pages) if page]

    def _begin(self) -> None:
        for page in self._remade():
            page.set_aside()
        stages = self.progress.by_stage()
        self.spare_lines -= 0 if self.screen.is_live else len(stages)
        self._say(f"Running {counted(len(self.jobs), 'job')} in {counted(len(stages), 'stage')}.")
        if self.leads and self.log:
            self.screen.divert_output(self.log)
        if self.leads and not self.is_quiet:
            threading.Thread(target=self._keep_informed, daemon=True).start()

    def _finish(self, number: int) -> None:
        if job := self.jobs.get(number):
            job.ended = time.time()
            for text in logs.warnings(job.log):
                self._warn(text, f"[{job.stage} {job.title}] ")
            stage = [each for each in self.progress.jobs if each.stage == job.stage]
            if not self.screen.is_live and all(each.ended for each in stage):
                self._say(f"  {job.stage:<12} done after {duration(job.ended - self.progress.began)}")

    def _fail(self, number: int, told: str | None) -> None:
        """Snakemake logs a local job's exception just before; a cluster's executor brings a message."""
        if job := self.jobs.get(number):
            self.told[job] = told or (self.errors.pop() if self.errors else "")
            # Ctrl-C may reach a job before Snakemake has noticed it.
            job.failed = not (self.interrupted or "SIGINT" in self.told[job])

    def _keep_informed(self) -> None:
        reminder_s = FIRST_REMINDER_S
        while not self.over.wait(0.5):
            self.acquire()
            try:
                now = time.time()
                if self.over.is_set():
                    return
                if self.screen.is_live:
                    self.screen.show(block=[*self.progress.rows(now), self._status(now)])
                elif now - self.progress.began > reminder_s and self.spare_lines > 0:
                    reminder_s, self.spare_lines = 3 * reminder_s, self.spare_lines - 1
                    self._say(self._status(now))
            finally:
                self.release()

    def _status(self, now: float) -> str:
        if self.interrupted:
            return "Stopping."
        settings = self.workflow.execution_settings
        if any(job.failed for job in self.progress.jobs) and not (settings.keep_going or settings.retries):
            return "A job failed. Those that are running may finish; Ctrl-C stops them."
        return self.progress.summary(now)

    def _findings(self) -> list[str]:
        pending, said = set(self._pending()), []
        for job in sorted(self.workflow.dag.jobs, key=lambda job: (job.rule.name, job.jobid)):
            page = ending.page_of(job.rule.name, job.wildcards_dict)
            if page and job not in pending and page.headline.exists():
                page.outdated.unlink(missing_ok=True)
                said.append(page.finding())
        return said + [page.caution() for page in self._remade() if page.outdated.exists()]

    def _ending(self) -> list[str]:
        """Paragraphs. A failure's cause comes last, where the eye falls."""
        errors = [text.strip() for text in dict.fromkeys(self.errors)] if self.leads else []
        if self.workflow.dag is None or (errors and not self.jobs):
            return errors
        if self.is_dry:
            counts = Counter(stage_of(job.rule.name) for job in self.workflow.dag.needrun_jobs(False) if job.log)
            listed = ", ".join(f"{stage} {counts[stage]:,}" for stage in in_order(counts))
            return [f"Jobs that would run, by stage: {listed}."] * bool(counts)
        said, failed = self._findings(), [(job, told) for job, told in self.told.items() if job.failed]
        if not self.jobs:
            return said
        unfinished, spent = bool(self._pending()), duration(time.time() - self.progress.began)
        more = f", with {counted(self.held_back, 'more warning')}" * bool(self.held_back)
        verdict = "Interrupted" if self.interrupted else "Failed" if unfinished else "Finished"
        closing = f"{verdict} after {spent}.{' The same command goes on from here.' * self.interrupted}"
        closing += f" Full log{more}: {os.path.relpath(self.log)}" if self.log else ""
        if not unfinished:
            return [closing, *said]
        output = self.log.read_text(errors="replace") if failed and self.log else ""
        causes = ending.causes(failed, output) or ([] if self.interrupted else errors[:1])
        return [closing, *said, *causes]

    def close(self) -> None:
        """Snakemake closes its handlers however a run ends."""
        if self.active and not self.over.is_set():
            self.over.set()
            self.screen.restore_output()
            if self.screen.block:
                self.screen.show(block=self.progress.rows(time.time()))
                self.screen.block = []
            if paragraphs := self._ending():
                self.screen.show("\n\n".join(paragraphs))
        super().close()
