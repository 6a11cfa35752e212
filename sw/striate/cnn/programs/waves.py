"""The built-in programs that use multi-layer networks or process sequences of frames."""

from dataclasses import replace

from striate_model.cnn.operations import LAYERS, STATE
from striate_model.cnn.program import Program
from striate_model.cnn.template import Template
from striate_model.validation import check_argument

from ..templates import library, networks
from .morphology import GREY_LEVELS_PER_UNIT


def build_spiral(time: float = 100) -> Program:
    """Start an upward wave at each black line, which curls into spirals at the line's free ends.

    The network `wave` runs for `time`, and the outputs are its layers `u` and `v`.
    """
    program = Program("spiral")
    front = program.binary("front")
    refractory = program.binary("refractory")
    program.input(front)
    # The cells below a line start in the refractory state, which blocks the downward wave.
    program.run(library()["shadow_down"], front, into=refractory)
    program.logic(refractory & ~front, into=refractory)
    program.run(replace(networks()["wave"], time=time), state={"u": front, "v": refractory})
    program.output(u=LAYERS[0], v=LAYERS[1])
    return program


def build_retina_channels(time: float = 4) -> Program:
    """Compute the sustained and transient ON and OFF channels of a flow. White is zero response.

    The network `retina_layers` runs for `time` per frame. The sustained channels rectify the
    bipolar layer, and the transient channels rectify the bipolar minus the amacrine layer.
    """
    bipolar, _, amacrine = LAYERS
    program = Program("retina_channels")
    image = program.grey("picture")
    program.input(image)
    program.run(replace(networks()["retina_layers"], time=time), image, persist=True)
    for channel, amacrine_weight in (("sustained", 0), ("transient", -1)):
        for polarity, gain in (("on", -2), ("off", 2)):
            name = f"{channel}_{polarity}"
            # The first output reuses the input's plane.
            plane = program.grey(name) if program.outputs else image
            gains = (gain, gain * amacrine_weight)
            program.mix(bipolar, amacrine, into=plane, gains=gains, offset=-1, name=name)
            program.output(**{name: plane})
    return program


def build_motion(level: int = 24, memory: float = 1) -> Program:
    """Output black where a flow's frame differs from the background by more than `level`.

    `level` is in grey levels, from 0 to 254. The background is an exponential moving average in
    which each new frame has the weight 1 / `memory`. `memory` is from 1 to 100.
    """
    check_argument(0 <= level < 255, f"level must be 0 to 254, not {level}")
    check_argument(1 <= memory <= 100, f"memory must be 1 to 100, not {memory:g}")
    program = Program("motion")
    image = program.grey("picture")
    moving = program.binary("moving")
    lighter = program.binary("lighter")
    program.input(image)
    with program.first_frame():
        program.copy(image, into=STATE)
    # STATE is the background. `moving` receives the darker cells, and then the lighter ones too.
    offset = -(level + 0.5) / GREY_LEVELS_PER_UNIT
    for plane, sign in ((moving, 1), (lighter, -1)):
        program.mix(STATE, image, into=plane, gains=(-sign, sign), offset=offset, name="difference")
    program.logic(moving | lighter, into=moving)
    moving_average = Template(1 - 1 / memory, 1 / memory, time=1, step=1, name="background")
    program.run(moving_average, image, state=STATE)
    program.output(moving=moving)
    return program
