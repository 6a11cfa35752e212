"""Detection of a nextpnr router that is not converging, from its log."""

import re

_MIN_CONGESTED_WIRE_COUNT = 500
"""A design is congested if the router's count of overused wires never falls to this."""
_MAX_STALLED_ITERATIONS = 15
"""The router is stopped if a congested design does not improve for this many iterations."""
_CONVERGENCE_ITERATIONS = 60
_MAX_OVERUSED_WIRE_COUNT = 100
"""More overused wires after _CONVERGENCE_ITERATIONS mean that critical paths share a hotspot."""
_MAX_ITERATIONS = 300
_MAX_ROUTED_ARC_COUNT = 300_000
"""The limit for `router1`, which has no iterations. It is about the arcs of a large design."""


class RouterStalledError(Exception):
    """The router was stopped because it was not converging."""


class RouterMonitor:
    """Stops a router that is not converging, which would otherwise run for hours."""

    def __init__(self) -> None:
        self._overused_wire_counts: list[int] = []

    def check_log_line(self, line: str) -> None:
        """Record one line of nextpnr's output. Raises RouterStalledError to stop the router."""
        routed_match = re.match(r"Info: +(\d+) \|", line)
        if routed_match and int(routed_match[1]) >= _MAX_ROUTED_ARC_COUNT:
            raise RouterStalledError

        overused_match = re.search(r"iter=\d+ .*?overused=(\d+)", line)
        if not overused_match:
            return
        self._overused_wire_counts.append(int(overused_match[1]))

        iteration_count = len(self._overused_wire_counts)
        min_overused = min(self._overused_wire_counts)
        stalled_iterations = iteration_count - 1 - self._overused_wire_counts.index(min_overused)
        is_congested = min_overused > _MIN_CONGESTED_WIRE_COUNT
        is_convergence_due = iteration_count >= _CONVERGENCE_ITERATIONS

        if (
            (is_congested and stalled_iterations >= _MAX_STALLED_ITERATIONS)
            or (is_convergence_due and min_overused > _MAX_OVERUSED_WIRE_COUNT)
            or iteration_count >= _MAX_ITERATIONS
        ):
            raise RouterStalledError
