"""The sums of one of the verifier's passes over the edge points."""

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.verification import (
    AGREEMENT_PAIR_COUNT,
    CORRECTION_BITS,
    CORRECTION_SHIFT,
    EDGE_POINT_COUNT,
    ERROR_AGREEMENTS,
    ERROR_PENALTIES,
    MAX_RESPONSE,
    PASSES,
    RESPONSE_WEIGHTS,
    RESPONSES_PER_MAGNITUDE,
    TAP_PENALTIES,
    TAP_PULLS,
)
from striate_model.detection.words import GAINS

from ..bus.register_file import make_register_layout
from ..dsp.arithmetic import multiply_constant, saturate_signed, select_constant, select_maximum
from ..memory.ram import add_ram, connect_table
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .point_buffer import GAINS_PORT, PAIR_INDEX
from .ports import WEIGHT_WRITE
from .pose_transformer import CORRECTION
from .tap_generator import TAP_PAIR
from .tap_tables import add_weight_table, ignore_polarity, look_up_error, subtract_directions

AGREEMENT_BITS = 16
_SIDES = ("forward", "backward")
_MAX_GAIN = max(step.gain for step in PASSES)
_MAX_PULL = int(TAP_PULLS.max() * RESPONSE_WEIGHTS.max()) * _MAX_GAIN
_MAX_SUM = EDGE_POINT_COUNT * _MAX_PULL * -GAINS.fields[0].minimum + (1 << CORRECTION_SHIFT)


class EdgeAligner(wiring.Component):
    """Sums the corrections and the agreements of edge points, as the model's `_align_edges` does.

    It accepts one pair of taps per cycle, and uses eight multipliers. The outputs include a point
    after a latency of LATENCY from its last pair, and hold until `clear`.

    Members
    -------
    weight_write : In(WEIGHT_WRITE)
        The edge weight of magnitude 0 must be 0, since an invisible tap's direction is undefined.
    gains : In(GAINS_PORT)
    gain : In
        As in the model's `Pass`. It must be constant during a pass.
    clear : In(1)
        Starts a pass, whose first point has the index 0.
    i : In(make_valid_only_stream(TAP_PAIR))
    correction : Out(CORRECTION)
    agreement : Out(AGREEMENT_BITS)
    visible_count : Out(range(EDGE_POINT_COUNT + 1))
    """

    LATENCY = 11

    def __init__(self) -> None:
        super().__init__(
            {
                "weight_write": In(WEIGHT_WRITE),
                "gains": In(GAINS_PORT),
                "gain": In(range(_MAX_GAIN + 1)),
                "clear": In(1),
                "i": In(make_valid_only_stream(TAP_PAIR)),
                "correction": Out(CORRECTION),
                "agreement": Out(AGREEMENT_BITS),
                "visible_count": Out(range(EDGE_POINT_COUNT + 1)),
            }
        )

    def _evaluate_taps(
        self, m: Module, pipeline: Pipeline
    ) -> tuple[list[Value], list[Value], dict[str, Value]]:
        """Return each side's response and agreement, and the tags of their pair."""
        taps = self.i.payload
        differences, magnitudes, is_contour, tags = pipeline.add_stage(
            difference=[
                subtract_directions(sample.direction, taps.direction) for sample in taps.samples
            ],
            magnitude=[sample.magnitude for sample in taps.samples],
            is_contour=taps.is_contour,
            tag={
                "pair": taps.pair,
                "is_first_pair": taps.pair == 0,
                "is_last_pair": taps.is_last_pair,
                "is_visible": taps.samples[0].is_visible,
            },
        )
        differences = [ignore_polarity(difference, is_contour) for difference in differences]
        tap_penalty = select_constant(TAP_PENALTIES.tolist(), tags["pair"])
        strengths, penalties, agreements, weights, tags = pipeline.add_stage(
            strength=[
                multiply_constant(magnitude, RESPONSES_PER_MAGNITUDE) - tap_penalty
                for magnitude in magnitudes
            ],
            penalty=[look_up_error(ERROR_PENALTIES, difference) for difference in differences],
            agreement=[look_up_error(ERROR_AGREEMENTS, difference) for difference in differences],
            weight=[
                add_weight_table(m, f"{side}_weights", self.weight_write, "edge", magnitude)
                for side, magnitude in zip(_SIDES, magnitudes, strict=True)
            ],
            tag=tags,
        )
        responses = [
            strength - penalty for strength, penalty in zip(strengths, penalties, strict=True)
        ]
        responses, agreements, tags = pipeline.add_stage(
            response=[
                Mux(response[-1], 0, response[: MAX_RESPONSE.bit_length()])
                for response in responses
            ],
            agreement=[
                agreement * weight for agreement, weight in zip(agreements, weights, strict=True)
            ],
            tag=tags,
        )
        return responses, agreements, tags

    def _sum_agreements(
        self, m: Module, valid: Value, agreements: list[Value], tags: dict[str, Value]
    ) -> None:
        pipeline = Pipeline(m, valid, "agreement")
        agreement, is_inner, tags = pipeline.add_stage(
            pair_agreement=select_maximum(*agreements),
            is_inner=tags["pair"] < AGREEMENT_PAIR_COUNT,
            agreement_tag=tags,
        )
        best_agreement = Signal.like(agreement, name="best_agreement")
        is_point_visible = Signal()
        with m.If(pipeline.valid):
            with m.If(tags["is_first_pair"] | is_inner & (agreement > best_agreement)):
                m.d.sync += best_agreement.eq(agreement)
            with m.If(tags["is_first_pair"]):
                m.d.sync += is_point_visible.eq(tags["is_visible"])
        is_complete = pipeline.add_stage(is_complete=tags["is_last_pair"])
        with m.If(self.clear):
            m.d.sync += [self.agreement.eq(0), self.visible_count.eq(0)]
        with m.Elif(pipeline.valid & is_complete & is_point_visible):
            m.d.sync += [
                self.agreement.eq(self.agreement + best_agreement),
                self.visible_count.eq(self.visible_count + 1),
            ]

    def _select_best_taps(
        self, m: Module, valid: Value, responses: list[Value], tags: dict[str, Value]
    ) -> tuple[Value, list[Value], list[Value]]:
        """Return a pulse for each point, and each side's best response and its pair."""
        best_responses = []
        best_pairs = []
        for side, response in zip(_SIDES, responses, strict=True):
            best_response = Signal.like(response, name=f"{side}_response")
            best_pair = Signal(PAIR_INDEX, reset_less=True, name=f"{side}_pair")
            with m.If(valid & (tags["is_first_pair"] | (response > best_response))):
                m.d.sync += [best_response.eq(response), best_pair.eq(tags["pair"])]
            best_responses.append(best_response)
            best_pairs.append(best_pair)
        has_point = Signal()
        m.d.sync += has_point.eq(valid & tags["is_last_pair"])
        return has_point, best_responses, best_pairs

    def _sum_corrections(
        self, m: Module, pipeline: Pipeline, responses: list[Value], pairs: list[Value]
    ) -> None:
        write, read = add_ram(m, "point_gains", make_register_layout(GAINS), EDGE_POINT_COUNT)
        connect_table(m, write, self.gains)
        is_backward, is_balanced, responses, pairs = pipeline.add_stage(
            is_backward=responses[1] > responses[0],
            is_balanced=responses[1] == responses[0],
            best_response=responses,
            best_pair=pairs,
        )
        pair = Mux(is_backward, pairs[1], pairs[0])
        response, distance, signed_gain = pipeline.add_stage(
            point_response=Mux(is_backward, responses[1], responses[0]),
            distance=Mux(is_balanced, 0, select_constant(TAP_PULLS.tolist(), pair)),
            signed_gain=Mux(is_backward, -self.gain, self.gain),
        )

        point_index = Signal(range(EDGE_POINT_COUNT))
        m.d.comb += [read.addr.eq(point_index), read.en.eq(pipeline.valid)]
        with m.If(self.clear):
            m.d.sync += point_index.eq(0)
        with m.Elif(pipeline.valid):
            m.d.sync += point_index.eq(point_index + 1)
        weight, step = pipeline.add_stage(
            response_weight=select_constant(RESPONSE_WEIGHTS.tolist(), response),
            step=distance * signed_gain,
        )
        pull, gains = pipeline.add_stage(pull=weight * step, gains=read.data)
        terms = pipeline.add_stage(term={name: pull * gains[name] for name, _ in CORRECTION})

        shape = Shape.cast(range(-_MAX_SUM, _MAX_SUM))
        sums = {name: Signal(shape, reset_less=True, name=f"{name}_sum") for name in terms}
        for name, total in sums.items():
            with m.If(self.clear):
                m.d.sync += total.eq(1 << CORRECTION_SHIFT - 1)  # rounds the final shift
            with m.Elif(pipeline.valid):
                m.d.sync += total.eq(total + terms[name])
        pipeline.skip_stages(1)
        corrections = pipeline.add_stage(
            correction={
                name: saturate_signed(total.shift_right(CORRECTION_SHIFT), CORRECTION_BITS)
                for name, total in sums.items()
            }
        )
        m.d.comb += [self.correction[name].eq(value) for name, value in corrections.items()]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        taps = Pipeline(m, self.i.valid, "tap")
        responses, agreements, tags = self._evaluate_taps(m, taps)
        self._sum_agreements(m, taps.valid, agreements, tags)
        has_point, responses, pairs = self._select_best_taps(m, taps.valid, responses, tags)
        points = Pipeline(m, has_point, "point")
        self._sum_corrections(m, points, responses, pairs)
        assert taps.latency + 1 + points.latency == self.LATENCY
        return m
