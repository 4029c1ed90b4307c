"""Assembles a study's report: one page, its figures and tables as files, and the folder for a journal."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from nodulelab.reporting import wording
from nodulelab.reporting.canvas import Drawn, drawn
from nodulelab.reporting.cases import without_ids
from nodulelab.reporting.checklists import checklists
from nodulelab.reporting.document import Document, Picture, Table
from nodulelab.reporting.explained import explanation, fitting
from nodulelab.reporting.formula import FILE, linear_model
from nodulelab.reporting.methods import methods
from nodulelab.reporting.pages import data_uri, render
from nodulelab.reporting.participants import participants
from nodulelab.reporting.performance import performance
from nodulelab.reporting.quality import flow
from nodulelab.reporting.results import Results
from nodulelab.reporting.spreadsheets import write_csv
from nodulelab.reporting.word_file import write_word_file
from nodulelab.runtime.job import forking, log
from nodulelab.storage.ownership import SharedFolder

# Ids and paths, or pixels.
UNLISTED_TABLES = ("nodules", "excluded", "locations", "saliency")
PUBLISHED = ("figures", "tables", "submission")
# Excel takes a file without this mark for one in the local code page.
FOR_EXCEL = "utf-8-sig"


def build_document(results: Results) -> Document:
    parts = (participants, performance, linear_model, explanation, fitting)
    return Document(
        title=f"Study {results.study.name}",
        stamp=wording.stamp(results),
        warnings=list(wording.warnings(results)),
        finding=list(wording.finding(results)),
        methods=methods(results),
        results=[block for part in parts for block in part(results)],
    )


def _marks(results: Results) -> dict[str, str]:
    marks = {"protocol": "leaking"} if results.study.split.leaks else {}
    return marks | ({"data": "simulated"} if results.simulated else {})


def _write_tables(results: Results, folder: Path) -> None:
    tables = results.tables
    steps = flow(tables["nodules"], tables["excluded"], tables["selection"])
    for name, table in {**tables, "flow": steps}.items():
        if name not in UNLISTED_TABLES and len(table):
            by_cohort = table.groupby("cohort", sort=False) if "cohort" in table else [(results.study.cohort, table)]
            numbered = pd.concat([without_ids(rows, results.cases[str(cohort)]) for cohort, rows in by_cohort])
            write_csv(numbered.assign(**_marks(results)), folder / f"{name}.csv")


def _write_submission(
    results: Results, document: Document, lists: Sequence[Table], figures: Mapping[str, Drawn], folder: Path
) -> None:
    """Nothing here has a row for each nodule or patient."""
    for name in ("figures", "tables"):
        (folder / name).mkdir()
    for exhibit in document.exhibits:
        name = document.file_name(exhibit)
        if isinstance(exhibit, Picture):
            for suffix, content in figures[exhibit.key].files.items():
                (folder / "figures" / f"{name}.{suffix}").write_bytes(content)
        else:
            header, *rows = ([text.replace("\n", " ") for text in row] for row in (exhibit.header, *exhibit.rows))
            table = pd.DataFrame([row + [""] * (len(header) - len(row)) for row in rows], columns=header)
            write_csv(table.assign(**_marks(results)), folder / "tables" / f"{name}.csv", FOR_EXCEL)
    if len(results.tables["coefficients"]):
        write_csv(results.tables["coefficients"].assign(**_marks(results)), folder / "tables" / FILE, FOR_EXCEL)
    write_word_file(folder / "manuscript.docx", document, lists, figures)


def _draw(document: Document, threads: int) -> dict[str, Drawn]:
    """Forked workers need not import anything again."""
    pictures = [each for each in document.exhibits if isinstance(each, Picture)]
    work = (delayed(drawn)(picture.draw, document.stamp) for picture in pictures)
    figures = Parallel(threads, backend=forking(), batch_size=1, max_nbytes=None)(work)
    if not all(figure.all_letters for figure in figures):
        log.warning(
            "No font here has all the letters of your names, so only the SVG figures show them. Install Noto Sans CJK."
        )
    return {picture.key: figure for picture, figure in zip(pictures, figures, strict=True)}


def write_report(results: Results, threads: int = 1) -> None:
    """The page and the three folders name no patient. `cases.csv` is the key to their numbers."""
    files, document = results.files, build_document(results)
    figures, lists = _draw(document, threads), checklists(results, document)
    for name in PUBLISHED:
        shutil.rmtree(files.staged(name), ignore_errors=True)
        files.staged(name).mkdir(parents=True)
    for key, figure in figures.items():
        (files.staged("figures") / f"{key}.svg").write_bytes(figure.files["svg"])
    _write_tables(results, files.staged("tables"))
    _write_submission(results, document, lists, figures, files.staged("submission"))

    settings = {key: value for key, value in results.study.dump().items() if key not in ("preset", "keep")}
    html = render(
        "report.html",
        document=document,
        checklists=lists,
        figures={key: data_uri(figure.files["svg"], "image/svg+xml") for key, figure in figures.items()},
        widths={key: figure.width_in for key, figure in figures.items()},
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )
    files.report.write_text(html, encoding="utf-8")
    write_csv(pd.concat([key.assign(cohort=name) for name, key in results.cases.items()]), files.cases)
    for name in PUBLISHED:
        for path in SharedFolder(files.folder / name).publish(files.staged(name)):
            log.warning("A file of yours was in the way, and is now %s.", path)
    shutil.rmtree(files.staged("submission"))
    files.headline.write_text("\n".join([*document.warnings, *document.finding]) + "\n", "utf-8")
