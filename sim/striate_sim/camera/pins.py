"""The camera with the registers that a board has at its pins, as the simulator's top module."""

from amaranth import Cat, ClockDomain, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_hw.camera.system import CameraSystem

SOC_DOMAIN = "soc"
DETECTOR_DOMAIN = "detector"
_DOMAINS = ("sync", SOC_DOMAIN, DETECTOR_DOMAIN, "pixel", "tmds", "sensor", "rmii")
_PORT_DOMAINS = {"lanes": "tmds", "sensor": "sensor", "rmii": "rmii"}
_RESET_CYCLES = 32
_DRAIN_CYCLES = 1023
"""This is far longer than any of the SoC's or the detector's pipelines."""


class RegisteredPins(wiring.Component):
    """Adds a latency of 1 cycle to each port of `system`, and resets each domain at its start.

    Members
    -------
    sync_clock, pixel_clock, tmds_clock, sensor_clock, rmii_clock : In(1)
    soc_clock, detector_clock : In(1)
        The clocks of SOC_DOMAIN and DETECTOR_DOMAIN, which `system` must use for those components.
    needs_soc_clock, needs_detector_clock : Out(1)
        That clock must rise with the next edge of `sync_clock`. At any other edge, its component
        would change only free-running counters, such as the SoC's register `clock`.
    one per signal of `system`, such as `sdram_ras`
    """

    def __init__(self, system: CameraSystem) -> None:
        self._system = system
        self._ports = {
            "_".join(map(str, path)): (
                member,
                Value.cast(value),
                _PORT_DOMAINS.get(path[0], "sync"),
            )
            for path, member, value in system.signature.flatten(system)
        }
        members = {name: member for name, (member, _, _) in self._ports.items()}
        clocks = {f"{name}_clock": In(1) for name in _DOMAINS}
        requests = {f"needs_{name}_clock": Out(1) for name in (SOC_DOMAIN, DETECTOR_DOMAIN)}
        super().__init__({**members, **clocks, **requests})

    def _request_clock(self, m: Module, name: str, is_active: Value) -> None:
        drain_timer = Signal(range(_DRAIN_CYCLES + 1), init=_DRAIN_CYCLES, name=f"{name}_timer")
        with m.If(is_active):
            m.d.sync += drain_timer.eq(_DRAIN_CYCLES)
        with m.Elif(drain_timer.any()):
            m.d.sync += drain_timer.eq(drain_timer - 1)
        m.d.comb += getattr(self, f"needs_{name}_clock").eq(is_active | drain_timer.any())

    def _add_domain(self, m: Module, name: str) -> None:
        domain = ClockDomain(name)
        m.domains += domain
        reset_history = Signal(_RESET_CYCLES, init=-1, reset_less=True, name=f"{name}_resets")
        m.d[name] += reset_history.eq(reset_history >> 1)
        m.d.comb += [
            domain.clk.eq(getattr(self, f"{name}_clock")),
            domain.rst.eq(reset_history[0]),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.system = self._system
        for name in _DOMAINS:
            self._add_domain(m, name)
        for name, (member, inner, domain_name) in self._ports.items():
            pin = getattr(self, name)
            m.d[domain_name] += inner.eq(pin) if member.flow is In else pin.eq(inner)
        soc = self._system.soc
        axi = soc.axi
        soc_activity = Cat(soc.busy, axi.awvalid, axi.wvalid, axi.arvalid, axi.bvalid, axi.rvalid)
        self._request_clock(m, SOC_DOMAIN, soc_activity.any())
        self._request_clock(m, DETECTOR_DOMAIN, ~self._system.detector.is_idle)
        return m
