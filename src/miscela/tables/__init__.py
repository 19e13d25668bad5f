"""Tables as users save them: reading, column roles, streaming and writing."""

from miscela.tables.options import ReadOptions
from miscela.tables.reading import HeldTable, TableStream, can_stream, read_table
from miscela.tables.roles import ColumnChoice, choose_columns
from miscela.tables.table import Table
from miscela.tables.times import time_order
from miscela.tables.writing import cells_to_write, check_output, check_table_output, write_table

__all__ = [
    "ColumnChoice",
    "HeldTable",
    "ReadOptions",
    "Table",
    "TableStream",
    "can_stream",
    "cells_to_write",
    "check_output",
    "check_table_output",
    "choose_columns",
    "read_table",
    "time_order",
    "write_table",
]
