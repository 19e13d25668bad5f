"""`miscela export`."""

from functools import partial
from typing import Annotated, Literal

from miscela.analysis.options import OUTPUT
from miscela.cli.options import Model, option
from miscela.cli.surroundings import show, surrounded
from miscela.errors import InputError

_for_sql = partial(option, panel="SQL", metavar="NAME")


def export(
    model: Model,
    to: Annotated[Literal["onnx", "sql"], option(panel=OUTPUT, help="The form to write.")],
    out: Annotated[
        str,
        option(panel=OUTPUT, metavar="FILE", help="By default, SQL goes to standard output."),
    ] = "-",
    table: Annotated[
        str | None, _for_sql(help="The table to select from. By default, data.")
    ] = None,
    dialect: Annotated[
        str | None, _for_sql(help="duckdb (the default), postgres, sqlite, spark or bigquery.")
    ] = None,
    outputs: Annotated[
        str | None,
        _for_sql(metavar="A,B", help="The columns to add, such as group=segment,log_density."),
    ] = None,
) -> None:
    """Write a saved model as ONNX or SQL, to run without miscela."""
    with surrounded():
        from miscela.files import replacing
        from miscela.models.loading import load
        from miscela.tables import check_output

        if out != "-":
            check_output(out, [model], f"{to} export")
        if to == "sql":
            names = (each.strip().partition("=") for each in (outputs or "group").split(","))
            aliases = {name: alias or name for name, _, alias in names}
            query = load(model).to_sql(table or "data", dialect or "duckdb", outputs=aliases)
            content = f"{query}\n".encode()
        elif table or dialect or outputs:
            raise InputError("--table, --dialect and --outputs apply only with --to sql.")
        elif out == "-":
            raise InputError("ONNX is binary. Name a file with --out.")
        else:
            content = load(model).to_onnx().SerializeToString()
        if out != "-":
            with replacing(out) as draft:
                draft.write_bytes(content)
    if out == "-":
        show(query)
