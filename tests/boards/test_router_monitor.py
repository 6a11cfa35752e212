"""The detection of a nextpnr router that does not converge."""

import pytest

from striate_boards.router_monitor import RouterMonitor, RouterStalledError


@pytest.mark.parametrize(("min_overused", "last_iteration"), [(5000, 19), (200, 60), (3, 300)])
def test_router2_that_does_not_converge_is_stopped(min_overused, last_iteration):
    monitor = RouterMonitor()
    for iteration in range(1, last_iteration):
        overused = max(80_000 >> iteration, min_overused)
        monitor.check_log_line(f"Info:     iter={iteration} wires=7 overused={overused} overuse=1")
    last_line = f"Info:     iter={last_iteration} wires=7 overused={min_overused} overuse=1"
    with pytest.raises(RouterStalledError):
        monitor.check_log_line(last_line)


def test_router1_that_does_not_converge_is_stopped():
    monitor = RouterMonitor()
    line_template = "Info: {:10} |      359        687 |  359   687 |       603|"
    monitor.check_log_line(line_template.format(299_000))
    with pytest.raises(RouterStalledError):
        monitor.check_log_line(line_template.format(300_000))
