"""Flows in a CSV file: a list with a header, or a square traffic matrix."""

from collections.abc import Sequence

from spraylab.workload.captures.flows.flow_limits import only_source
from spraylab.workload.captures.flows.flow_list import is_list, read_list
from spraylab.workload.captures.flows.flow_matrix import is_matrix, read_matrix
from spraylab.workload.captures.model import Flows, Hints
from spraylab.workload.captures.source import Source
from spraylab.workload.captures.table import find_table

FORMAT = "flows-csv"


def recognises(source: Source) -> bool:
    return bool(find_table(source, is_list) or find_table(source, is_matrix))


def read(sources: Sequence[Source], hints: Hints) -> Flows:
    source = only_source(sources, "a table of flows")
    if table := find_table(source, is_list):
        return read_list(table, hints, FORMAT)
    if table := find_table(source, is_matrix):
        return read_matrix(table, hints, FORMAT)
    raise source.error(
        "neither a list of flows, with a header such as source,destination,size, "
        "nor a square traffic matrix"
    )
