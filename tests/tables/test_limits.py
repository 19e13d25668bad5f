"""Inputs that would exhaust the machine are refused before they can."""

import gzip
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import xlsxwriter
from tables.two_groups import TABLE, N, text

from miscela import InputError, machine
from miscela.tables import TableStream, delimited, read_table


@pytest.mark.parametrize("cell", ["XFD1048576", "K1048576"])
def test_a_stray_cell_far_away(cell, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1, 2])
        sheet.write(cell, "x")
    with pytest.raises(InputError, match="stray cell"):
        read_table(tmp_path / "t.xlsx")


def test_long_cells_are_read(saved):
    notes = ["ACGT" * 25_000] + ["washed; dried"] * (N - 1)
    assert read_table(saved(text(TABLE.assign(note=notes)))).frame["note"].to_list() == notes


def test_an_endless_line(saved):
    content = gzip.compress(text().encode()) + gzip.compress(b"1.5," * 2**20) * 1000
    with pytest.raises(InputError, match="line 152 is longer than"):
        read_table(saved(content, "t.csv.gz"))


def test_too_many_columns(saved):
    path = saved(",".join(f"g{at}" for at in range(100_000)) + f"\n{'1.5,' * 99_999}2" * 3)
    for source in (path, np.ones((3, 100_000))):
        with pytest.raises(InputError, match="100,000 columns"):
            read_table(source)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet"])
def test_more_rows_than_memory_holds_can_still_be_streamed(name, tmp_path, monkeypatch):
    table = TABLE.iloc[np.arange(30_000) % N]
    (table.to_csv if "csv" in name else table.to_parquet)(tmp_path / name, index=False)
    monkeypatch.setattr(machine, "_SMALL_BYTES", 0)
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 20_000)
    monkeypatch.setattr("miscela.tables.sources.BATCH_CELLS", 8000)
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=500_000))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=0, vms=0))
    with pytest.raises(InputError, match=r"too large for the memory.*--stream"):
        read_table(tmp_path / name)
    assert sum(batch.frame.height for batch in TableStream(tmp_path / name).batches()) == 30_000
