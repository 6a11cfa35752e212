"""The verifier, which refines a pose, measures its agreement with the frame, and covers cells."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.pyramid import LEVEL_COUNT
from striate_model.detection.registers import Operation
from striate_model.detection.verification import (
    EDGE_POINT_COUNT,
    INTERIOR_POINT_COUNT,
    PASSES,
    SCREENING_PASS_INDEX,
    Pass,
)

from ..camera.memory_ports import READ_PORT, WORD_ADDRESS
from ..dsp.arithmetic import select_constant
from ..stream.delay import add_delay
from .edge_aligner import AGREEMENT_BITS, EdgeAligner
from .interior_comparator import ENERGIES, InteriorComparator
from .point_buffer import POINT_COUNT_BITS, PointBuffer
from .ports import SAMPLE_PORT, WEIGHT_WRITE
from .pose_transformer import POSE, PoseTransformer
from .tap_generator import TapGenerator

JOB = data.StructLayout(
    {
        "operation": range(len(Operation)),
        "argument": POINT_COUNT_BITS,
        "level": range(LEVEL_COUNT),
        "source": WORD_ADDRESS,
    }
)
"""The fields of the register `verifier_start`, and the word address of the points."""
_EDGE_WORD_COUNT = 2 * EDGE_POINT_COUNT
_AREA_PASS = Pass(INTERIOR_POINT_COUNT, pair_count=1, stride=0, gain=0)
"""The last pass of every operation, which samples each point once. Only VERIFY has this count."""
_ALL_PASSES = (*PASSES, _AREA_PASS)
_AREA_PASS_INDEX = len(PASSES)


class Verifier(wiring.Component):
    """Runs each `Operation`. VERIFY equals the model's `verify_poses`.

    A pass takes one cycle per pair of taps, and has a latency of about 40 more. The first passes
    run while the edge points arrive, and the interior points are loaded during the passes after
    the screening. The other operations take one cycle per point, and do nothing if `argument` is
    0. The results hold until the next `start`.

    Members
    -------
    start : In(1)
        Samples `job` and `pose`. It is ignored while `busy` is high.
    job : In(JOB)
    pose : In(POSE)
    busy : Out(1)
        High from the cycle after `start`, until the results are final and the cells are covered.
    weight_write : In(WEIGHT_WRITE)
        As in EdgeAligner.
    memory : Out(READ_PORT)
    pyramid : Out(SAMPLE_PORT).array(2)
    cover : Out(1)
        Marks the cell of port 0's request.
    refined_pose : Out(POSE)
    edge_agreement, edge_count : Out
        As in the model's `Verification`.
    point_count : Out(POINT_COUNT_BITS)
        The visible interior points for VERIFY, and the covered points for COUNT_COVERED.
    energies : Out(ENERGIES)
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "start": In(1),
                "job": In(JOB),
                "pose": In(POSE),
                "busy": Out(1),
                "weight_write": In(WEIGHT_WRITE),
                "memory": Out(READ_PORT),
                "pyramid": Out(SAMPLE_PORT).array(2),
                "cover": Out(1),
                "refined_pose": Out(POSE),
                "edge_agreement": Out(AGREEMENT_BITS),
                "edge_count": Out(range(EDGE_POINT_COUNT + 1)),
                "point_count": Out(POINT_COUNT_BITS),
                "energies": Out(ENERGIES),
            }
        )
        self._buffer = PointBuffer()
        self._transformer = PoseTransformer()
        self._taps = TapGenerator()
        self._aligner = EdgeAligner()
        self._comparator = InteriorComparator()

    def _add_sequencer(self, m: Module, job: data.View, is_verify: Value) -> Value:
        """Start each load, pass and correction. Return the index in _ALL_PASSES."""
        buffer = self._buffer
        transformer = self._transformer
        load = buffer.load
        pass_index = Signal(range(len(_ALL_PASSES)))
        is_rejected = Signal()
        drain_latency = TapGenerator.LATENCY + max(EdgeAligner.LATENCY, InteriorComparator.LATENCY)
        pass_done = add_delay(m, buffer.scan_done, drain_latency - 1)
        pulses = (load.valid, buffer.scan.valid, transformer.correction.valid)
        m.d.sync += [pulse.eq(0) for pulse in pulses]
        m.d.comb += load.payload.address.eq(job.source)

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [job.eq(self.job), is_verify.eq(self.job.operation == Operation.VERIFY)]
                m.d.comb += transformer.initial_pose.valid.eq(1)
                m.next = "LOAD"

            with m.State("LOAD"):
                m.d.comb += buffer.clear.eq(1)
                m.d.sync += [
                    load.payload.word_count.eq(Mux(is_verify, _EDGE_WORD_COUNT, job.argument)),
                    load.payload.has_gains.eq(is_verify),
                    load.valid.eq(is_verify | job.argument.any()),
                    pass_index.eq(Mux(is_verify, 0, _AREA_PASS_INDEX)),
                ]
                m.next = "UPDATE"

            with m.State("UPDATE"), m.If(transformer.update_done):
                with m.If(is_verify & (pass_index == SCREENING_PASS_INDEX + 1)):
                    m.next = "SCREEN"
                with m.Else():
                    m.next = "SCAN"

            with m.State("SCREEN"), m.If(~buffer.is_loading):
                with m.If(is_rejected):
                    m.next = "IDLE"
                with m.Else():
                    m.d.sync += [
                        job.source.eq(job.source + _EDGE_WORD_COUNT),
                        load.payload.word_count.eq(INTERIOR_POINT_COUNT),
                        load.payload.has_gains.eq(0),
                        load.valid.eq(1),
                    ]
                    m.next = "SCAN"

            with m.State("SCAN"):
                with m.If(is_verify | job.argument.any()):
                    m.d.sync += buffer.scan.valid.eq(1)
                    m.next = "PASS"
                with m.Else():
                    m.next = "IDLE"

            with m.State("PASS"), m.If(pass_done):
                m.d.sync += is_rejected.eq(self.edge_agreement < job.argument)
                with m.If(pass_index == _AREA_PASS_INDEX):
                    m.next = "IDLE"
                with m.Else():
                    m.d.sync += [transformer.correction.valid.eq(1), pass_index.eq(pass_index + 1)]
                    m.next = "UPDATE"

        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        return pass_index

    def _configure_pass(
        self, m: Module, pass_index: Value, job: data.View, is_verify: Value
    ) -> Value:
        """Register the settings of the current pass. Return whether it is the area pass."""
        scan = self._buffer.scan.payload
        point_count, pair_count, stride, gain = zip(*_ALL_PASSES, strict=True)
        last_pair = [count - 1 for count in pair_count]
        is_area_pass = Signal()
        m.d.sync += [
            is_area_pass.eq(pass_index == _AREA_PASS_INDEX),
            scan.first_index.eq(Mux(is_verify & is_area_pass, EDGE_POINT_COUNT, 0)),
            scan.point_count.eq(
                Mux(is_verify, select_constant(point_count, pass_index), job.argument)
            ),
            scan.last_pair.eq(select_constant(last_pair, pass_index)),
            self._taps.stride.eq(select_constant(stride, pass_index)),
            self._aligner.gain.eq(select_constant(gain, pass_index)),
        ]
        return is_area_pass

    def _connect_sampling(self, m: Module, job: data.View) -> None:
        buffer = self._buffer
        transformer = self._transformer
        taps = self._taps
        wiring.connect(m, buffer.memory, wiring.flipped(self.memory))
        wiring.connect(m, buffer.o, taps.i)
        for inner_port, outer_port in zip(taps.pyramid, self.pyramid, strict=True):
            wiring.connect(m, inner_port, wiring.flipped(outer_port))
        is_cover = add_delay(m, job.operation == Operation.COVER, 1, "is_cover")
        m.d.comb += [
            transformer.initial_pose.payload.eq(self.pose),
            transformer.point.valid.eq(buffer.o.valid),
            transformer.point.payload.eq(buffer.o.payload.point),
            taps.angle.eq(transformer.pose.angle),
            taps.level.eq(job.level),
            taps.position.eq(transformer.position),
            self.cover.eq(is_cover & self.pyramid[0].valid),
            self.refined_pose.eq(transformer.pose),
        ]

    def _connect_sums(self, m: Module, is_verify: Value, is_area_pass: Value) -> None:
        buffer = self._buffer
        aligner = self._aligner
        comparator = self._comparator
        taps = self._taps.o
        wiring.connect(m, buffer.gains, aligner.gains)
        clear_edge_sums = add_delay(m, buffer.scan.valid & ~is_area_pass, 1, "clear_edge_sums")
        clear_area_sums = add_delay(m, buffer.clear, 1, "clear_area_sums")
        m.d.comb += [
            aligner.weight_write.eq(self.weight_write),
            aligner.clear.eq(clear_edge_sums),
            aligner.i.valid.eq(taps.valid & ~is_area_pass),
            aligner.i.payload.eq(taps.payload),
            self._transformer.correction.payload.eq(aligner.correction),
            self.edge_agreement.eq(aligner.agreement),
            self.edge_count.eq(aligner.visible_count),
            comparator.weight_write.eq(self.weight_write),
            comparator.clear.eq(clear_area_sums),
            comparator.i.valid.eq(taps.valid & is_area_pass & is_verify),
            comparator.i.payload.eq(taps.payload),
            self.energies.eq(comparator.energies),
        ]

        sample = taps.payload.samples[0]
        is_match = Mux(is_verify, sample.is_visible, sample.is_covered)
        is_counted = add_delay(m, taps.valid & is_area_pass & is_match, 1, "is_counted")
        with m.If(clear_area_sums):
            m.d.sync += self.point_count.eq(0)
        with m.Elif(is_counted):
            m.d.sync += self.point_count.eq(self.point_count + 1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = self._buffer
        m.submodules.transformer = self._transformer
        m.submodules.taps = self._taps
        m.submodules.aligner = self._aligner
        m.submodules.comparator = self._comparator
        job = Signal(JOB, reset_less=True, name="current_job")
        is_verify = Signal()
        pass_index = self._add_sequencer(m, job, is_verify)
        is_area_pass = self._configure_pass(m, pass_index, job, is_verify)
        self._connect_sampling(m, job)
        self._connect_sums(m, is_verify, is_area_pass)
        return m
