"""Faults of a video stream. Each maps one frame's beats and its width to the damaged beats."""


def _replace_flags(beats, index, **flags):
    return [*beats[:index], beats[index]._replace(**flags), *beats[index + 1 :]]


FRAME_FAULTS = {
    "lost pixel": lambda beats, width: beats[: width + 2] + beats[width + 3 :],
    "extra pixel": lambda beats, width: beats[: width + 3] + beats[width + 2 :],
    "lost first pixel": lambda beats, _: beats[1:],
    "lost last pixel": lambda beats, _: beats[:-1],
    "line of one pixel": lambda beats, width: beats[:width] + beats[2 * width - 1 :],
    "short last line": lambda beats, _: beats[:-4] + beats[-1:],
    "long last line": lambda beats, _: beats[:-1] + beats[-4:],
    "missing tlast": lambda beats, width: _replace_flags(beats, width - 1, tlast=False),
    "missing last tlast": lambda beats, _: _replace_flags(beats, len(beats) - 1, tlast=False),
    "early tlast": lambda beats, width: _replace_flags(beats, width + 2, tlast=True),
    "missing tuser": lambda beats, _: _replace_flags(beats, 0, tuser=False),
    "early tuser": lambda beats, width: _replace_flags(beats, 2 * width + 3, tuser=True),
    "frame of one pixel": lambda beats, _: [beats[0]._replace(tlast=True)],
    "short frame": lambda beats, width: beats[:-width],
    "long frame": lambda beats, width: beats + beats[-2 * width :],
}
