"""Writes a report's files. Nothing is written until all of their places have been checked."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from specsense_blocks.errors import InputError
from specsense_blocks.outputs.destinations import (
    EXCHANGE,
    OCCUPANCY,
    PARQUET,
    REPORT,
    TABLE,
    check_destinations,
    writing,
)
from specsense_blocks.report.options import ReportOptions
from specsense_blocks.report.page import render_page
from specsense_blocks.report.study import Study
from specsense_blocks.report.tables import TABLES, write_hours, write_table
from specsense_blocks.report.view import View, open_views
from specsense_blocks.report.visits import sm1809_days


class Written(NamedTuple):
    studies: list[Study]
    exchange_files: int


def check_report(inputs: Sequence[Path], page: Path, options: ReportOptions) -> None:
    check_destinations([(page, None)], inputs)
    if page.suffix.lower() in (".pdf", ".docx", ".xlsx", ".png", ".parquet"):
        raise InputError(f"a report is HTML: name it {page.stem}.html, and print that from a browser for a PDF")
    files = [(page, REPORT), (page.with_suffix(".csv"), OCCUPANCY)]
    if options.export and (folder := Path(options.export).expanduser()).is_dir():
        files += [(folder / f"{name}.csv", TABLE) for name in TABLES]
        files += [(folder / f"{name}.parquet", PARQUET) for name in TABLES]
    elif options.export and (folder.exists() or not folder.parent.is_dir()):
        raise InputError(f"cannot make the folder {folder}: choose another for --export")
    check_destinations(files, inputs, options.force)


def write_report(histories: Sequence[Path], page: Path, options: ReportOptions) -> Written:
    check_report(histories, page, options)
    with open_views(histories, options) as views:
        studies, exchange_files = [Study(view) for view in views], 0
        text = render_page(studies, histories, options)
        write_hours(views, page.with_suffix(".csv"))
        with writing(page) as draft:
            draft.write_text(text, "utf-8")
        if options.export:
            (folder := Path(options.export).expanduser()).mkdir(exist_ok=True)
            for name in TABLES:
                write_table(name, studies, folder)
            for number, view in enumerate(views):
                stem = re.sub(r"[^\w.-]+", "_", view.name)[:100] + f"-{number + 1}" * (len(views) > 1)
                exchange_files += _write_exchange(view, folder, stem, options.force) if not view.whole_bands else 0
    return Written(studies, exchange_files)


def _write_exchange(view: View, folder: Path, stem: str, force: bool) -> int:
    count = 0
    for count, (date, lines) in enumerate(sm1809_days(view), 1):  # noqa: B007 - the count is returned
        check_destinations([(path := folder / f"sm1809-{stem}-{date}.txt", EXCHANGE)], force=force)
        with writing(path) as draft, draft.open("w", encoding="ascii", newline="\r\n") as file:
            file.writelines(lines)
    return count
