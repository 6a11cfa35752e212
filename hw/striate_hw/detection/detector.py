"""The detector: its cores, their shared ports, and the registers that drive them."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH
from striate_model.detection.registers import REGISTERS

from ..bus.axi_lite import BYTE_OFFSET_WIDTH, make_word_bus_signature
from ..bus.register_decoder import RegisterDecoder
from ..camera.memory_ports import READ_PORT, WRITE_PORT
from ..stream.delay import add_delay
from .blobs import BlobFinder
from .descriptor import Describer
from .loader import ImageLoader
from .matcher import AnchorMatcher
from .port_multiplexers import ReadMultiplexer, SampleMultiplexer
from .ports import SAMPLE_LATENCY
from .pose_transformer import POSE
from .pyramid import GradientPyramid
from .regions import RegionFinder
from .verification import Verifier

DETECTOR_BUS = make_word_bus_signature(REGISTERS[-1].address.bit_length())
_WRITE_LATENCY = 4
"""Long enough for `status` and `match` to reflect a write before the next read samples them."""
_SETTLING_CYCLES = 63
"""Longer than any pipeline or queue stays active after its core is idle."""


def _get_word_address(register: data.View) -> Value:
    return register.address[BYTE_OFFSET_WIDTH:]


class Detector(wiring.Component):
    """The cores and the registers that `striate_model.detection.registers` describes.

    The latency of a read is 3 cycles, and that of a write is 4. Every read reflects the writes
    before it. Signed values are read with their signs extended.

    Parameters
    ----------
    width, height : int
        The size of the half-size frame, as in ImageLoader.

    Members
    -------
    bus : In(DETECTOR_BUS)
        It should come from registers.
    image_port : Out(READ_PORT)
        For the loader and the blob finder.
    image_write_port : Out(WRITE_PORT)
    gallery_port : Out(READ_PORT)
        For the matcher and the verifier.
    is_idle : Out(1)
        No access or job is in progress, so a simulator may omit the clock until the next access.
        It is low in the cycle of `bus.read` or `bus.write`.
    """

    def __init__(self, width: int = HALF_WIDTH, height: int = HALF_HEIGHT) -> None:
        super().__init__(
            {
                "bus": In(DETECTOR_BUS),
                "image_port": Out(READ_PORT),
                "image_write_port": Out(WRITE_PORT),
                "gallery_port": Out(READ_PORT),
                "is_idle": Out(1),
            }
        )
        self._registers = RegisterDecoder(
            REGISTERS, is_pipelined=True, write_latency=_WRITE_LATENCY
        )
        self._pyramid = GradientPyramid(width, height)
        self._loader = ImageLoader(width, height)
        self._regions = RegionFinder(width, height)
        self._blobs = BlobFinder(width, height)
        self._describer = Describer()
        self._matcher = AnchorMatcher()
        self._verifier = Verifier()

    def _connect_shared_ports(self, m: Module) -> None:
        verifier = self._verifier
        pyramid = self._pyramid
        assert pyramid.LATENCY + SampleMultiplexer.LATENCY == SAMPLE_LATENCY
        for index, client in enumerate((self._describer.pyramid, self._regions.pyramid)):
            m.submodules[f"sample_multiplexer_{index}"] = sample_multiplexer = SampleMultiplexer()
            wiring.connect(m, client, sample_multiplexer.clients[0])
            wiring.connect(m, verifier.pyramid[index], sample_multiplexer.clients[1])
            wiring.connect(m, sample_multiplexer.shared, pyramid.ports[index])
        m.d.comb += pyramid.cover.eq(add_delay(m, verifier.cover, SampleMultiplexer.LATENCY))

        for name, shared, clients in (
            ("image", self.image_port, (self._loader.read, self._blobs.read)),
            ("gallery", self.gallery_port, (self._matcher.memory, verifier.memory)),
        ):
            m.submodules[f"{name}_multiplexer"] = multiplexer = ReadMultiplexer()
            wiring.connect(m, multiplexer.shared, wiring.flipped(shared))
            for client, port in zip(clients, multiplexer.clients, strict=True):
                wiring.connect(m, client, port)

    def _connect_loader(self, m: Module) -> None:
        registers = self._registers
        loader = self._loader
        start = registers.loader_start
        wiring.connect(m, loader.write, wiring.flipped(self.image_write_port))
        wiring.connect(m, loader.codes, self._pyramid.codes)
        m.d.comb += [
            loader.start.eq(start.go),
            loader.level.eq(start.level),
            loader.source.eq(_get_word_address(registers.image_source)),
            loader.destination.eq(_get_word_address(registers.image_destination)),
        ]
        m.d.sync += self._pyramid.clear.eq(start.go & (start.level == 0))
        m.d.comb += [
            getattr(registers, f"noise_count_{index}").value.eq(count)
            for index, count in enumerate(loader.noise_counts)
        ]

    def _connect_proposers(self, m: Module) -> None:
        registers = self._registers
        regions = self._regions
        blobs = self._blobs
        m.d.comb += [
            regions.start.eq(registers.regions_start.go),
            regions.threshold.eq(registers.regions_start.threshold),
            regions.o.ready.eq(registers.dequeue.region),
            registers.region.eq(regions.o.payload.region),
            registers.region_proposal.eq(regions.o.payload.proposal),
            blobs.start.eq(registers.blobs_start.go),
            blobs.level.eq(registers.blobs_start.level),
            blobs.source.eq(_get_word_address(registers.image_source)),
            blobs.o.ready.eq(registers.dequeue.blob),
            registers.blob.eq(blobs.o.payload),
        ]

    def _connect_matching(self, m: Module) -> None:
        registers = self._registers
        describer = self._describer
        matcher = self._matcher
        m.d.comb += [
            describer.start.eq(registers.describer_start.go),
            describer.index.eq(registers.describer_start.index),
            describer.proposal.eq(registers.proposal),
            describer.weight_write.eq(registers.weights.as_value()),
            matcher.descriptor_write.eq(describer.descriptor_write),
            matcher.start.eq(registers.matcher_start.go),
            matcher.anchor_count.eq(registers.matcher_start.anchor_count),
            matcher.descriptor_count.eq(registers.matcher_start.descriptor_count),
            matcher.source.eq(_get_word_address(registers.gallery_source)),
            matcher.match_descriptor.eq(registers.match_index.descriptor),
            matcher.match_rank.eq(registers.match_index.rank),
            registers.match.eq(matcher.match),
        ]

    def _connect_verifier(self, m: Module) -> None:
        registers = self._registers
        verifier = self._verifier
        start = registers.verifier_start
        m.d.comb += [
            verifier.start.eq(start.go),
            verifier.job.operation.eq(start.operation),
            verifier.job.argument.eq(start.argument),
            verifier.job.level.eq(start.level),
            verifier.job.source.eq(_get_word_address(registers.gallery_source)),
            verifier.weight_write.eq(registers.weights.as_value()),
            registers.edge_sums.agreement.eq(verifier.edge_agreement),
            registers.edge_sums.count.eq(verifier.edge_count),
            registers.point_count.value.eq(verifier.point_count),
        ]
        for name, _ in POSE:
            m.d.comb += [
                verifier.pose[name].eq(getattr(registers, f"pose_{name}").value),
                getattr(registers, f"refined_{name}").value.eq(verifier.refined_pose[name]),
            ]
        for name, _ in verifier.energies.shape():
            m.d.comb += getattr(registers, f"{name}_energy").value.eq(verifier.energies[name])

    def _report_status(self, m: Module) -> None:
        status = self._registers.status
        busy_flags = {
            "loader_busy": self._loader.busy | self._pyramid.busy,
            "regions_busy": self._regions.busy,
            "blobs_busy": self._blobs.busy,
            "describer_busy": self._describer.busy,
            "matcher_busy": self._matcher.busy,
            "verifier_busy": self._verifier.busy,
        }
        probe = self._pyramid.probe
        m.d.comb += [probe[name].eq(self._registers.probe[name]) for name, _ in probe.shape()]
        m.d.sync += [status[name].eq(is_busy) for name, is_busy in busy_flags.items()]
        m.d.sync += [
            status.has_region.eq(self._regions.o.valid),
            status.has_blob.eq(self._blobs.o.valid),
            status.describer_ready.eq(self._describer.ready),
            status.is_probe_covered.eq(self._pyramid.is_probe_covered),
        ]

        has_access = self.bus.read | self.bus.write
        settling_timer = Signal(range(_SETTLING_CYCLES + 1), init=_SETTLING_CYCLES)
        is_settled = Signal()
        with m.If(has_access | Cat(status[name] for name in busy_flags).any()):
            m.d.sync += [settling_timer.eq(_SETTLING_CYCLES), is_settled.eq(0)]
        with m.Elif(settling_timer.any()):
            m.d.sync += settling_timer.eq(settling_timer - 1)
        with m.Else():
            m.d.sync += is_settled.eq(1)
        m.d.comb += self.is_idle.eq(is_settled & ~has_access)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.registers = self._registers
        m.submodules.pyramid = self._pyramid
        m.submodules.loader = self._loader
        m.submodules.regions = self._regions
        m.submodules.blobs = self._blobs
        m.submodules.describer = self._describer
        m.submodules.matcher = self._matcher
        m.submodules.verifier = self._verifier
        wiring.connect(m, wiring.flipped(self.bus), self._registers.bus)
        self._connect_shared_ports(m)
        self._connect_loader(m)
        self._connect_proposers(m)
        self._connect_matching(m)
        self._connect_verifier(m)
        self._report_status(m)
        return m
