"""Small constant tables in logic."""

from amaranth import Array, C, Value

from striate_model.fixed import Ints


def select_entry(table: Ints, index: Value) -> Value:
    """Return `table[index]` with no latency. The result is signed if any entry is negative."""
    return Value.cast(Array(C(entry) for entry in table.tolist())[index])
