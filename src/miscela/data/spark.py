"""A Spark DataFrame, whose rows stay on the executors: functions go out, and sums come back."""

import pickle
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from miscela.arrays import Integers
from miscela.data import blocks
from miscela.data.columns import Coding, Columns
from miscela.data.memory import MemoryRows, split
from miscela.data.pieces import Piece, Vocabulary
from miscela.data.rows import Census, OfBlock, Rows
from miscela.data.threads import count_threads, limited_to
from miscela.errors import InputError
from miscela.extras import needing
from miscela.frames import renaming
from miscela.kernels.mixing import Block
from miscela.tables import ReadOptions, TableStream
from miscela.tables.frames import to_polars
from miscela.tables.table import RawRows, Span
from miscela.trees import Tree, add

_PACKED = "part long, content binary"
_CHUNK_CELLS, _HEAD_CELLS, _FEWEST_IN_HEAD = 2**20, 100_000, 1_000
# Spark takes twice as long to send the chunks if it first gathers many into one batch.
_BATCH_SETTING, _BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch", "4m"

Frames = Iterator[pl.DataFrame]


class SparkFrame:
    """A pickled copy has lost the DataFrame, so that the functions sent out may refer to it."""

    def __init__(self, frame: Any = None) -> None:
        self.frame = frame
        self.own: Iterable[pl.DataFrame] | None = None
        """On an executor, the rows at hand."""
        if frame is not None:
            with needing("spark", "A Spark DataFrame"):
                import pyarrow  # noqa: F401
            if not hasattr(frame, "mapInArrow") or frame.isStreaming:
                raise InputError("Give a Spark DataFrame that is not streaming. Try .to_spark().")

    def __reduce__(self) -> tuple[Any, ...]:
        return SparkFrame, ()

    def packed(self, names: Sequence[str], work: Callable[[Frames], Iterable[Any]]) -> Any:
        """A lazy DataFrame of what `work` makes of each partition's rows, in these columns."""
        every = self.frame.columns
        names = [*dict.fromkeys(names or every)]
        chosen = self._numbered().select(*(f"_{every.index(name)}" for name in names))
        return chosen.mapInArrow(partial(_pack, partial(_as_frames, names), work), _PACKED)

    def beside(self, example: pl.DataFrame, work: Callable[[pl.DataFrame], pl.DataFrame]) -> Any:
        """The table with the columns that `work` makes of its rows, which are like `example`'s."""
        from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

        added = from_arrow_schema(example.to_arrow(compat_level=pl.CompatLevel.oldest()).schema)
        names, kinds = self.frame.columns, to_arrow_schema(added)
        renamed = renaming(names, example.columns)
        kept = [renamed.get(name, name) for name in names]

        def extend(batches: Iterable[Any]) -> Iterator[Any]:
            for batch in batches:
                with limited_to(1):
                    found = work(to_polars(batch.rename_columns(names))).to_arrow().cast(kinds)
                batch = batch.rename_columns(kept)
                for name, column in zip(kinds.names, found.columns, strict=True):
                    batch = batch.append_column(name, column.combine_chunks())
                yield batch

        schema = type(added)([*self.frame.toDF(*kept).schema, *added])
        return self._numbered().mapInArrow(extend, schema)

    def _numbered(self) -> Any:
        """Spark would take a dot in a name for a part of a struct."""
        return self.frame.toDF(*(f"_{at}" for at in range(len(self.frame.columns))))


class SparkTable(TableStream):
    """Its head is a random sample, by which the columns are judged."""

    is_remote = True

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self.spark, self._options, self.name = SparkFrame(frame), options, "the data"
        from pyspark.sql.functions import spark_partition_id

        sizes = dict(sorted(frame.groupBy(spark_partition_id()).count().collect()))
        self._firsts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        size = max(_HEAD_CELLS // len(frame.columns), _FEWEST_IN_HEAD)
        self._sample = to_polars(
            frame.sample(min(size / (sum(sizes.values()) or 1), 1.0), 0).toArrow()
        )
        self._settle(
            [RawRows(self._sample, Span(self.name, "sampled row", range(len(self._sample))))]
        )

    @property
    def first_row(self) -> int:
        return int(self._firsts.get(_partition(), 0))

    def looked_ahead(self, columns: Sequence[str]) -> tuple[TableStream, dict[str, pl.Series]]:
        return self, {}

    def gather(self, work: Callable[[], Tree], columns: Sequence[str] = ()) -> Tree:
        names = self._stored(self.head.find(columns))
        total: Tree = _added_up(self.spark.packed(names, lambda x: [self.with_rows(work, x)]))
        return total

    def beside(self, work: Callable[[], pl.DataFrame]) -> Any:
        """A Spark DataFrame, with the columns that `work` makes of the rows that it reads here."""
        example = self.with_rows(work, [self._sample.head(1)])
        self.spark.own = None
        return self.spark.beside(example, lambda frame: self.with_rows(work, [frame]))

    def with_rows(self, work: Callable[[], Tree], frames: Iterable[pl.DataFrame]) -> Tree:
        """`work()`, while this table and its copies have only these rows."""
        self.spark.own = frames
        return work()

    def _pieces(self, names: list[str]) -> Iterator[RawRows]:
        frames, start = self.spark.own, self.first_row
        if frames is None:  # A file is written by the driver, which takes a partition at a time.
            frames = (_loaded(x.content) for x in self.spark.packed(names, iter).toLocalIterator())
        for cells in frames:
            span = Span(self.name, "row", range(start, start := start + len(cells)))
            yield RawRows(cells[names] if names else cells, span)


class SparkRows(Rows):
    """The rows are converted once, and Spark keeps them for as long as this object lives.

    `pieces` reads a partition's frames, which have the columns of these `names`.
    """

    is_remote = True

    def __init__(
        self,
        spark: SparkFrame,
        names: Sequence[str],
        pieces: Callable[[Frames], Iterable[Piece]],
        example: Piece,
        columns: Columns | None,
        coding: Coding,
    ) -> None:
        self._spark, self._names, self._pieces = spark, names, pieces
        vocabulary, self.threads = example.survey(columns, coding), count_threads(None)
        if vocabulary.is_open(columns):
            surveys = spark.packed(names, lambda x: (y.survey(columns, coding) for y in pieces(x)))
            vocabulary = _added_up(surveys) or vocabulary
        self._vocabulary, self.columns, self.classes = (
            vocabulary,
            vocabulary.columns,
            vocabulary.classes,
        )
        self._example = example.rows(vocabulary, 1).take(np.empty(0, np.intp))

    @classmethod
    def of(cls, frame: Any, columns: Columns | None, coding: Coding) -> "SparkRows":
        spark, names = SparkFrame(frame), frame.columns
        names = [names[at] for at in columns.locate(names, len(names))] if columns else names
        example = Piece(to_polars(frame.limit(0).toArrow())[names])
        return cls(spark, names, partial(map, Piece), example, columns, coding)

    @cached_property
    def census(self) -> Census:
        return reduce(
            Census.merge, (own for _, own in self._censuses), blocks.count(self._example, 0)
        )

    def sum(self, function: OfBlock[Tree]) -> Tree:
        self._check_used()
        return self._gather(lambda chunks: (rows.sum_once(function) for rows in chunks))  # type: ignore[no-any-return]

    def map(self, function: OfBlock[Tree]) -> Any:
        """The Spark DataFrame with a further column: `group`, or for measurements `value`."""
        names, vocabulary = self._names, self._vocabulary

        def columns_of(found: Any) -> pl.DataFrame:
            named = (
                found._asdict()
                if hasattr(found, "_asdict")
                else {"value" if found.dtype.kind == "f" else "group": found}
            )
            frame = pl.DataFrame({name: own for name, own in named.items() if own is not None})
            return frame.with_columns(pl.selectors.array().arr.to_list())

        example = columns_of(function(Block(np.zeros((1, len(self.columns))))))
        return self._spark.beside(
            example, lambda x: columns_of(Piece(x[names]).rows(vocabulary, 1).map(function))
        )

    def take(self, indices: Integers) -> Block:
        if not len(indices):
            return self._example
        wanted = dict[int, list[Integers]]()
        for (part, _), own in zip(
            self._censuses, split(indices, [x.n_used for _, x in self._censuses]), strict=True
        ):
            wanted.setdefault(part, []).append(own)

        def taken(chunks: Iterable[tuple[int, int, MemoryRows]]) -> Iterator[list[Block]]:
            return ([rows.take(wanted[part][at])] for part, at, rows in chunks)

        return blocks.join(_added_up(_repacked(self._chunks, taken)))

    def _gather(self, work: Callable[[Iterator[MemoryRows]], Iterable[Any]]) -> Any:
        def summed(chunks: Iterable[tuple[int, int, MemoryRows]]) -> list[Any]:
            return [_total(work(rows for *_, rows in chunks))]

        return _added_up(_repacked(self._chunks, summed))

    @cached_property
    def _censuses(self) -> list[tuple[int, Census]]:
        """Of each chunk, with its partition."""
        return self._gather(lambda chunks: ([(_partition(), x.census)] for x in chunks)) or []

    @cached_property
    def _chunks(self) -> Any:
        from pyspark import StorageLevel

        convert = partial(_converted, self._pieces, self._vocabulary)
        chunks = self._spark.packed(self._names, convert).persist(StorageLevel.MEMORY_AND_DISK)
        weakref.finalize(self, _release, chunks).atexit = False
        return chunks


def _converted(
    pieces: Callable[[Frames], Iterable[Piece]], vocabulary: Vocabulary, frames: Frames
) -> Iterator[tuple[int, int, MemoryRows]]:
    for at, piece in enumerate(pieces(frames)):
        yield _partition(), at, piece.rows(vocabulary, 1).converted()


def _release(chunks: Any) -> None:
    """In a thread of its own, since garbage may be collected in the midst of a call to Spark."""

    def unpersist() -> None:
        with suppress(Exception):  # The session may have ended.
            chunks.unpersist()

    threading.Thread(target=unpersist, daemon=True).start()


def _repacked(packed: Any, work: Callable[[Any], Iterable[Any]]) -> Any:
    """What `work` makes of the contents of each partition."""
    return packed.mapInArrow(partial(_pack, _as_contents, work), _PACKED)


def _added_up(packed: Any) -> Any:
    """In the order of the partitions, and on an executor, so that only the total travels."""
    together = packed.repartition(1).sortWithinPartitions("part")
    total = _repacked(together, lambda x: [_total(x)])
    settings = packed.sparkSession.conf
    usual = settings.get(_BATCH_SETTING)
    settings.set(_BATCH_SETTING, _BATCH_BYTES)
    try:
        return _total(_loaded(row.content) for row in total.collect())
    finally:
        settings.set(_BATCH_SETTING, usual)


def _total(terms: Iterable[Any]) -> Any:
    total = None
    for term in terms:
        total = term if total is None else total if term is None else add(total, term)
    return total


def _pack(
    read: Callable[[Iterable[Any]], Any],
    work: Callable[[Any], Iterable[Any]],
    batches: Iterable[Any],
) -> Iterator[Any]:
    """On an executor. Bad input travels as a result, so that the user gets its own message."""
    import pyarrow as pa

    def batch_of(content: Any) -> Any:
        return pa.record_batch({"part": [_partition()], "content": [pickle.dumps(content, 5)]})

    try:
        with limited_to(1):
            yield from map(batch_of, work(read(batches)))
    except InputError as error:
        yield batch_of(InputError(*error.args))


def _as_frames(names: list[str], batches: Iterable[Any]) -> Frames:
    import pyarrow as pa

    held: list[Any] = []
    for batch in batches:
        held.append(batch.rename_columns(names))
        if sum(map(len, held)) * batch.num_columns >= _CHUNK_CELLS:
            yield to_polars(pa.Table.from_batches(held))
            held = []
    if held:
        yield to_polars(pa.Table.from_batches(held))


def _as_contents(batches: Iterable[Any]) -> Iterator[Any]:
    return (_loaded(cell.as_buffer()) for batch in batches for cell in batch["content"])


def _loaded(content: Any) -> Any:
    if isinstance(found := pickle.loads(content), InputError):
        raise found
    return found


def _partition() -> int:
    """The number of the one at hand, or -1 on the driver."""
    from pyspark import TaskContext

    task = TaskContext.get()
    return task.partitionId() if task else -1
