"""A model of the SDRAM's READ_PORT, for Amaranth's simulator."""

from collections import deque


class ReadPortModel:
    """Serves `words`, a mapping from word addresses.

    In each cycle, it offers the next word with `probability`, and likewise accepts a command.
    """

    def __init__(self, port, rng, probability):
        self.words = {}
        self._port = port
        self._rng = rng
        self._probability = probability
        self._pending_words = deque()

    @property
    def is_idle(self):
        return not self._pending_words

    async def serve_port(self, ctx):
        port = self._port
        signals = (port.command.valid, port.command.payload, port.data.ready)
        is_ready = is_valid = False
        async for _, _, has_command, command, accepts_word in ctx.tick().sample(*signals):
            if is_valid and accepts_word:
                self._pending_words.popleft()
                is_valid = False
            if has_command and is_ready:
                assert command.word_count > 0
                addresses = range(command.address, command.address + command.word_count)
                self._pending_words += [self.words[address] for address in addresses]
            is_active = self._rng.random() < self._probability
            is_ready = bool(has_command and not is_ready and is_active)
            is_valid = bool(is_valid or (self._pending_words and is_active))
            ctx.set(port.command.ready, is_ready)
            ctx.set(port.data.valid, is_valid)
            ctx.set(port.data.payload, self._pending_words[0] if is_valid else 0)
