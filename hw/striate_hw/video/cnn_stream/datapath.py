"""The datapath of `cnn_stream`: a chain of stages, each of which delays the frame by one row."""

from amaranth import Module, ResetInserter, Signal
from amaranth.lib import wiring

from striate_model.video.cnn_stream import (
    A_NAMES,
    A_WEIGHT,
    B_NAMES,
    STAGE_LATENCY,
    CnnStreamCore,
)

from ..datapath import make_datapath_members
from .bias_stage import BiasStage
from .iteration_stage import IterationStage
from .output_buffer import OutputBuffer
from .products import WeightFormat
from .row_scheduler import RowScheduler
from .settings import SettingsSerialiser, make_settings_layout


class CnnStreamDatapath(wiring.Component):
    """Runs `core.iterations` Euler steps on each frame, at one pixel per cycle.

    The latency is one row and about STAGE_LATENCY cycles for each iteration and for the bias. The
    stages never stall: an item enters only if the output buffer has a credit for it.

    After reset or a change of the settings, `i.ready` is low for about 140 cycles while they are
    shifted into the stages. That also clears the stages, which have no other reset.

    Parameters
    ----------
    core : CnnStreamCore

    Members
    -------
    i : In(stream.Signature(8))
    o : Out(stream.Signature(8))
    a_00, a_01, a_02, a_10, a_11, a_12, a_20, a_21, a_22 : In(...)
    b_00, b_01, b_02, b_10, b_11, b_12, b_20, b_21, b_22 : In(...)
    z, initial_state, boundary, step, iterations, output : In(...)
    settings_changed : In(1)
        See `make_setting_members`.
    """

    def __init__(self, core: CnnStreamCore) -> None:
        self._core = core
        super().__init__(make_datapath_members(core))

    def _add_serialiser(self, m: Module, weight_format: WeightFormat) -> SettingsSerialiser:
        serialiser = SettingsSerialiser(make_settings_layout(weight_format))
        m.submodules.serialiser = serialiser
        weights = [getattr(self, name).weight for name in A_NAMES]
        m.d.comb += [
            serialiser.start.eq(self.settings_changed),
            serialiser.settings.weights.eq(weight_format.encode_weights(weights)),
            serialiser.settings.boundary.eq(self.boundary),
            serialiser.settings.step_shift.eq(self.step.shift),
            serialiser.settings.iteration_count.eq(self.iterations.count),
        ]
        return serialiser

    def _add_bias_stage(self, m: Module) -> BiasStage:
        m.submodules.bias_stage = stage = BiasStage(self._core.width, self._core.multipliers)
        for port, name in zip(stage.weights, B_NAMES, strict=True):
            m.d.comb += port.eq(getattr(self, name).weight)
        m.d.comb += [
            stage.z.eq(self.z.value),
            stage.initial_state.eq(self.initial_state),
            stage.boundary.eq(self.boundary),
        ]
        return stage

    def elaborate(self, platform: object) -> Module:
        m = Module()
        core = self._core
        stage_count = 1 + core.iterations
        weight_format = WeightFormat(A_WEIGHT.width, core.multipliers)
        serialiser = self._add_serialiser(m, weight_format)
        m.submodules.scheduler = scheduler = RowScheduler(core.width, core.height, stage_count)
        bias_stage = self._add_bias_stage(m)
        wiring.connect(m, wiring.flipped(self.i), scheduler.i)
        wiring.connect(m, scheduler.o, bias_stage.i)

        cells, serial_settings = bias_stage.o, serialiser.o
        for index in range(core.iterations):
            stage = IterationStage(core.width, weight_format, index)
            m.submodules[f"iteration_{index}"] = stage
            wiring.connect(m, cells, stage.i)
            wiring.connect(m, serial_settings, stage.settings_input)
            cells, serial_settings = stage.o, stage.settings_output

        # The settings take longer to send than to reach the last stage and clear its pipeline.
        is_loading = Signal(init=1)
        m.d.sync += is_loading.eq(serialiser.o.valid)
        output_buffer = OutputBuffer(stage_count * STAGE_LATENCY)
        m.submodules.output_buffer = ResetInserter(is_loading)(output_buffer)
        wiring.connect(m, cells, output_buffer.i)
        wiring.connect(m, output_buffer.o, wiring.flipped(self.o))
        m.d.comb += [
            bias_stage.clear.eq(is_loading),
            scheduler.has_credit.eq(output_buffer.has_credit),
            output_buffer.reserve.eq(scheduler.o.early_valid),
            output_buffer.state_shift.eq(self.output.state_shift),
        ]
        return m
