"""The faults that the camera reports. A fault's value is the code that the LEDs show."""

from enum import IntEnum


class Fault(IntEnum):
    SDRAM_TEST = 1
    NO_IMAGE = 2
    DAMAGED_IMAGE = 3
    IMAGE_VERSION = 4
    NO_SENSOR = 5
    NO_FRAMES = 6
    RECOGNISER = 7
    CPU_EXCEPTION = 8
    DETECTOR = 9


FAULT_MESSAGES = {
    Fault.SDRAM_TEST: "the SDRAM test failed",
    Fault.NO_IMAGE: "the flash holds no image: run striate deploy",
    Fault.DAMAGED_IMAGE: "the image in the flash is damaged: run striate deploy",
    Fault.IMAGE_VERSION: "the image and the bitstream have different versions: rebuild both",
    Fault.NO_SENSOR: "no OV7670 camera responds: check its power, SIOC, SIOD and XCLK",
    Fault.NO_FRAMES: "the camera sends no valid frames: check its PCLK, VSYNC and HREF",
    Fault.RECOGNISER: "the recogniser does not respond",
    Fault.CPU_EXCEPTION: "the CPU raised an exception",
    Fault.DETECTOR: "the detector does not respond",
}
