"""Writes the document as a Word file, in a journal's order: prose, references, tables, figures, supplement."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_COLOR_INDEX
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Inches, Mm, Pt, RGBColor

from nodulelab.reporting.canvas import STAMP, Drawn
from nodulelab.reporting.document import Block, Document, Heading, Paragraph, Picture, Table

TEXT_WIDTH_MM, CELL_MARGIN_MM = 170, 1
RULE = 'w:val="single" w:sz="{}" w:space="0" w:color="{}"'


def _style(file: Any, name: str, size: float, before: float = 0, after: float = 0, bold: bool = False) -> Any:
    styles = file.styles
    style = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
    # The template's own properties name fonts and colours by theme, which would win over these.
    for own in (style.element.rPr, style.element.pPr if name == "Title" else None):
        if own is not None:
            style.element.remove(own)
    style.font.name, style.font.size, style.font.bold = "Arial", Pt(size), bold
    spacing = style.paragraph_format
    spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
    return style


def _blank(title: str, stamp: str) -> Any:
    file = docx.Document()
    page, properties = file.sections[0], file.core_properties
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.bottom_margin = page.top_margin = Mm((210 - TEXT_WIDTH_MM) / 2)
    properties.title, properties.author, properties.comments, properties.last_modified_by = title[:255], "", "", ""
    _style(file, "Normal", 10.5, after=8).paragraph_format.line_spacing = 1.3
    for name, size in (("Title", 17), ("Heading 1", 14), ("Heading 2", 11)):
        _style(file, name, size, before=12, after=6, bold=True)
    _style(file, "Caption", 9.5, before=12, after=4, bold=True).paragraph_format.keep_with_next = True
    _style(file, "Legend", 8.5, before=4, after=14)
    _style(file, "Reference", 9.5, after=4)
    _style(file, "Formula", 9, after=10).paragraph_format.left_indent = Mm(8)
    _style(file, "Cell", 8, before=1.5, after=1.5)
    _style(file, "Number", 8, before=1.5, after=1.5).paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _style(file, "Warning", 10, after=8, bold=True).font.color.rgb = RGBColor.from_string(STAMP[1:].upper())
    if stamp:
        page.header.add_paragraph(stamp, "Warning")
    footer, field = page.footer.paragraphs[0], OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"})
    footer.style = "Number"
    footer.add_run().element.addnext(field)
    return file


def _widths_mm(table: Table) -> list[float]:
    """Each column gets room for its longest line. If that is too much, the long columns of words give way."""
    full = [row for row in table.rows if len(row) > 1]
    wanted = [
        2 * CELL_MARGIN_MM
        + max(
            [1.9 * len(word) + 0.8 for word in head.split()]
            + [1.5 * min(len(line), 60) + 0.8 for row in full for line in row[place].split("\n")]
            # A count must not break, even in a wider font.
            + [2.0 * len(row[place]) + 1 for row in full if len(row[place]) < 7]
        )
        for place, head in enumerate(table.header)
    ]
    long = [width * (place < table.text_columns and width > 20) for place, width in enumerate(wanted)]
    excess = min(max(sum(wanted) - TEXT_WIDTH_MM, 0), 0.7 * sum(long))
    widths = [width - excess * own / (sum(long) or 1) for width, own in zip(wanted, long, strict=True)]
    return [width * TEXT_WIDTH_MM / sum(widths) for width in widths]


class _Writer:
    def __init__(self, document: Document, drawn: Mapping[str, Drawn]) -> None:
        self.document, self.drawn, self.file = document, drawn, _blank(document.title, document.stamp)
        # python-docx searches all styles each time that one is named, which would take most of a table's time.
        self.cell_styles = [self.file.styles[name].style_id for name in ("Cell", "Number")]

    def heading(self, text: str, new_page: bool = False) -> None:
        self.file.add_heading(text, 1).paragraph_format.page_break_before = new_page

    def prose(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if isinstance(block, Heading):
                self.file.add_heading(block.text, 2)
            elif isinstance(block, Paragraph) and block.style == "authors":
                run = self.file.add_paragraph().add_run(f"[For the authors: {block.text}]")
                run.font.highlight_color = WD_COLOR_INDEX.YELLOW
            elif isinstance(block, Paragraph) and block.style != "note":
                self.file.add_paragraph(
                    self.document.resolved(block.text), "Formula" if block.style == "formula" else None
                )

    def _caption(self, exhibit: Table | Picture) -> str:
        label = self.document.labels.get(exhibit.key)
        return ". ".join(filter(None, [label, exhibit.title, self.document.stamp * bool(label)]))

    def _row(self, row: Any, texts: Sequence[str], table: Table, bold: bool, keep: bool) -> None:
        cells = row.cells
        if len(texts) == 1:
            cells[0].merge(cells[-1])
        for place, (cell, text) in enumerate(zip(cells, texts, strict=False)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text).bold = bold or None
            paragraph.paragraph_format.element.style = self.cell_styles[place >= table.text_columns]
            paragraph.paragraph_format.keep_with_next = keep or None

    def table(self, table: Table) -> None:
        self.file.add_paragraph(self._caption(table), "Caption")
        grid, short = self.file.add_table(0, len(table.header)), len(table.rows) < 25
        grid.autofit = False
        outer, inner = RULE.format(8, "000000"), RULE.format(2, "BFBFBF")
        borders = f"<w:tblBorders {nsdecls('w')}><w:top {outer}/><w:bottom {outer}/><w:insideH {inner}/></w:tblBorders>"
        grid._tbl.tblPr.find(qn("w:tblLayout")).addprevious(parse_xml(borders))
        margin = f'w:w="{Mm(CELL_MARGIN_MM).twips}" w:type="dxa"'
        margins = f"<w:tblCellMar {nsdecls('w')}><w:left {margin}/><w:right {margin}/></w:tblCellMar>"
        grid._tbl.tblPr.find(qn("w:tblLayout")).addnext(parse_xml(margins))
        for column, width in zip(grid.columns, _widths_mm(table), strict=True):
            column.width = Mm(width)
        for place, texts in enumerate([table.header, *table.rows], -1):
            row = grid.add_row()
            self._row(row, texts, table, place in (-1, table.leading) or len(texts) == 1, short or place < 0)
            row._tr.get_or_add_trPr().extend(map(OxmlElement, ["w:cantSplit", *["w:tblHeader"] * (place < 0)]))
        self.file.add_paragraph(table.note, "Legend")

    def picture(self, picture: Picture) -> None:
        drawn, paragraph = self.drawn[picture.key], self.file.add_paragraph()
        paragraph.paragraph_format.keep_with_next = True
        shape = paragraph.add_run().add_picture(io.BytesIO(drawn.files["png"]), Inches(drawn.width_in))
        shape._inline.attrib.update(dict.fromkeys(["distT", "distB", "distL", "distR"], "0"))
        if (excess := shape.height / Mm(215)) > 1:
            shape.width, shape.height = int(shape.width / excess), Mm(215)
        legend = self.file.add_paragraph(style="Legend")
        legend.paragraph_format.keep_together = True
        legend.add_run(f"{self._caption(picture)}. ").bold = True
        legend.add_run(picture.note)


def write_word_file(path: Path, document: Document, checklists: Sequence[Table], drawn: Mapping[str, Drawn]) -> None:
    writer = _Writer(document, drawn)
    writer.file.add_paragraph(document.title, "Title")
    for warning in document.warnings:
        writer.file.add_paragraph(warning, "Warning")
    for title, blocks in (("Methods", document.methods), ("Results", document.results)):
        writer.heading(title)
        writer.prose(blocks)
    writer.heading("References")
    for place, reference in enumerate(document.references, 1):
        writer.file.add_paragraph(f"{place}. {reference}", "Reference")
    for main, (tables, figures) in {
        True: ("Tables", "Figures"),
        False: ("Supplementary tables", "Supplementary figures"),
    }.items():
        exhibits = [each for each in document.exhibits if each.main == main]
        if some := [each for each in exhibits if isinstance(each, Table)]:
            writer.heading(tables, new_page=True)
            for table in some:
                writer.table(table)
        if pictures := [each for each in exhibits if isinstance(each, Picture)]:
            writer.heading(figures, new_page=True)
            for picture in pictures:
                writer.picture(picture)
    writer.heading("Checklists", new_page=True)
    for table in checklists:
        writer.table(table)
    writer.file.save(str(path))
