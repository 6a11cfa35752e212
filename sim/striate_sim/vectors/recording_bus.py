"""A Bus that records the host firmware's accesses as the commands of a Script."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from striate_host.bus import WORD_BYTES, Words
from striate_model import registers as regs
from striate_model.settings import Build

from .script import Script

_REGISTER_NAMES = {register.address: register.name for register in regs.REGISTERS}


class RecordingBus:
    """Adds each access to `script`, as if to a SoC with the parameters `build`.

    Only the identification registers can be read, because no other value is known. Use
    `Script.expect_register` and `expect_written_words` to check results.
    """

    cycles = 0

    def __init__(self, script: Script, build: Build) -> None:
        self._script = script
        self._expects_writes = False
        major, minor = regs.get_version(build)
        self._constant_words = {
            regs.ID.address: regs.IDENTIFIER,
            regs.VERSION.address: regs.VERSION.pack_fields(major=major, minor=minor),
        }
        for register in regs.BUILD_REGISTERS:
            self._constant_words[register.address] = register.pack_fields(**build.to_fields())

    def read(self, address: int, count: int) -> Words:
        addresses = range(address, address + WORD_BYTES * count, WORD_BYTES)
        words = [self._constant_words[word_address] for word_address in addresses]
        for word_address, word in zip(addresses, words, strict=True):
            self._script.expect_word(word_address, word, comment=_REGISTER_NAMES[word_address])
        return np.array(words, np.uint32)

    def write(self, address: int, words: Words) -> None:
        for index, word in enumerate(words.tolist()):
            word_address = address + WORD_BYTES * index
            register_name = _REGISTER_NAMES.get(word_address, "")
            if self._expects_writes and not register_name:
                self._script.expect_word(word_address, word)
            else:
                self._script.write_word(word_address, word, comment=register_name)

    def wait_for_interrupt(self, cycles: int) -> bool:
        self._script.expect_port("irq", 1, cycles)
        return True

    @contextmanager
    def expect_written_words(self) -> Iterator[None]:
        """Record each write to a memory region as a read that expects the written word."""
        self._expects_writes = True
        try:
            yield
        finally:
            self._expects_writes = False
