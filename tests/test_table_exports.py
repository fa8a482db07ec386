import csv
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from pedra_fast import UsageError
from pedra_fast.report.tables.exports import as_csv, as_markdown, write_tables
from pedra_fast.report.tables.latex import as_latex
from pedra_fast.report.tables.result_table import Column, Estimate, ResultTable
from pedra_fast.report.text import printable

HOSTILE = [
    "<b>x</b> &amp; <!-- y",
    "a|b \\| c\\",
    "*a* _b_ `c` ~~d~~ [e](f) ![g](h) $x$ # :smile:",
    "www.example.org https://example.org a@example.org",
    "[1em] \\input{x} % ^^41 ~ & } -- \"q\" 'r' !`",
    "two\nlines\tand \u202eturned",
    "Jülich 模型 שלום 🙂",
    "bad\udcff",
    "long" * 100,
]
TABLE = ResultTable(
    name="figures",
    title="Some figures",
    note="* is real, at 5%.",
    columns=[Column("model"), Column("acceleration", "m/s²"), Column("ok")],
    rows=[
        ["a", Estimate(np.float64(-1 / 3), -0.5, 0.1 + 0.2, is_marked=True), 1200],
        ["b", Estimate(1.0, 0.5, 2.0, is_range=True), ""],
        ["c", None, 0],
    ],
)


def named(names):
    return replace(TABLE, rows=[[name, Estimate(-1.0), 1] for name in names])


def rendered(markdown):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return ElementTree.fromstring(f"<p>{page}</p>")


def test_csv_has_every_digit_and_each_part_in_a_column():
    header, first, second, third = csv.reader(as_csv(TABLE).splitlines())
    parts = ["acceleration" + part for part in ("", "_low", "_high", "_marked")]
    assert header == ["model", *parts, "ok"]
    assert [*map(float, first[1:])] == [-1 / 3, -0.5, 0.1 + 0.2, 1, 1200]
    assert second == ["b", "1.0", "0.5", "2.0", "0", ""]
    assert third == ["c", "", "", "", "", "0"]


@pytest.mark.parametrize("separator", ",;")
def test_no_text_becomes_a_formula(separator):
    names = ["=1+1", "+1", "-1+1", "@SUM(1)", " =1", "\t=1", "\r=1", "a;=1", 'a;"=1', "\uff1d1"]
    rows = [*csv.reader(as_csv(named(names)).splitlines(), delimiter=separator)]
    assert len(rows) == 1 + len(names)
    cells = {cell.lstrip(' "') for row in rows for cell in row} - {"-1.0"}
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@\t\r\uff1d"))]


def test_other_text_is_kept_in_csv():
    rows = [*csv.reader(as_csv(named(HOSTILE)).splitlines())]
    assert [row[:2] for row in rows[1:]] == [[printable(name), "-1.0"] for name in HOSTILE]


def test_markdown_renders_as_the_table():
    page = rendered(as_markdown(TABLE))
    assert [[cell.text for cell in row] for row in page.iter("tr")] == [
        ["model", "acceleration (m/s²)", "ok"],
        ["a", "-0.33* [-0.50, 0.30]", "1,200"],
        ["b", "1.00 (0.50, 2.00)", None],
        ["c", "-", "0"],
    ]
    assert page[-1].text == TABLE.note


def test_markdown_keeps_text_as_text():
    rows = rendered(as_markdown(named(HOSTILE))).find("table/tbody")
    assert [(row[0].text, len(row[0]), len(row)) for row in rows] == [
        (printable(name), 0, 3) for name in HOSTILE
    ]


def test_latex_is_ascii_and_holds_no_command_of_a_user():
    text = as_latex(named(HOSTILE))
    assert text.isascii()
    assert r"m/s\textsuperscript{2}" in text
    assert r"J\"{u}lich \textless{}U+6A21" in text
    assert r"{[}1em{]} \textbackslash{}input\{x\} \% \textasciicircum{}" in text
    rows = text.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    assert [row.count(" & ") for row in rows] == [2] * len(HOSTILE)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_the_page(tmp_path):
    many = replace(TABLE, name="many", rows=TABLE.rows * 40)
    write_tables(tmp_path, [named(HOSTILE), many])
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{figures}\input{many}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Float too large" not in done.stdout


def test_each_table_is_written_in_three_formats(tmp_path):
    write_tables(folder := tmp_path / "new/tables", [TABLE, replace(TABLE, name="no", rows=[])])
    names = {name + suffix for name in ("figures", "no") for suffix in (".csv", ".md", ".tex")}
    assert {path.name for path in folder.iterdir()} == names
    assert (folder / "figures.md").read_text("utf-8") == as_markdown(TABLE)


def test_a_place_that_cannot_be_written_is_one_line(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=r"file: cannot be written \(it is a file\); choose"):
        write_tables(tmp_path / "file", [TABLE])
    (tmp_path / "figures.md").mkdir()
    with pytest.raises(UsageError, match=r"figures\.md: cannot be written .*--tables$"):
        write_tables(tmp_path, [TABLE])
    assert not [*tmp_path.glob(".*")]
