"""From the associative memory's overlaps to a decision: shortlist, rotate, verify, decide."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.normalisation import NO_CHROMA
from striate_model.recognition.verification import PATCH_SIZE
from striate_model.settings import Kind

from ..memory.ram import add_lut_fifo
from ..ports import forward_ports
from ..stream.buffers import fires, make_valid_only_stream
from .block_matcher import BlockMatcher, is_last_pixel
from .decider import Decider
from .normaliser import COLOUR_LAYOUT, RADIUS_WIDTH
from .patch_sampler import GRADIENT, PATCH_OFFSET, PatchSampler
from .rotation_estimator import RotationEstimator
from .shortlister import Shortlister

QUERY = data.StructLayout({"kind": 2, "radius": RADIUS_WIDTH, "colour": COLOUR_LAYOUT})
"""The `kind`, `radius` and `colour` of the front end's measurement."""
_MAX_CANDIDATES_IN_FLIGHT = 15


class Matcher(wiring.Component):
    """Shortlists the entries, verifies each candidate at its estimated rotation, and decides.

    It stores every part of an entry except the signature. It verifies one candidate every 1,157
    cycles, so the latency from `start` to `done` is about that times the number of candidates, plus
    one rotation estimate. It uses no multipliers, apart from those of the external Sampler. The
    tables, `entries` and `rule` must be constant from the first score until `done`.

    Most ports are forwarded to a submodule, whose docstring has their formats.

    Parameters
    ----------
    entry_count : int
        The capacity of the tables, in entries.
    low_area : bool
        Selects the variants of RotationEstimator and BlockMatcher that need fewer LUTs. The first
        then uses six multipliers.

    Members
    -------
    query : In(QUERY)
        Must be constant from the first score until `done`.
    start_patch : In(1)
        A pulse outputs the query's unrotated patch on `patch`, with no decision.
    patch : Out(make_valid_only_stream(...))
        Each pixel's `index` in raster order, and its `gradient`.
    colours : In
        Writes each entry's colour (Shortlister).
    scores : In
        Each entry's overlap, from the associative memory (Shortlister).
    entries : In
        The number of entries in use (Shortlister).
    costs : In
        Reads an entry's cost (Shortlister).
    start : In(1)
        A pulse starts the decision, at least COST_LATENCY cycles after the scores (Shortlister).
    bins : In
        Writes the query's low bins (RotationEstimator).
    phases : In
        Writes each entry's phases (RotationEstimator).
    points : Out
        Points to sample, for a Sampler on the crop (PatchSampler).
    samples : In
        That Sampler's output (PatchSampler).
    patches : In
        Writes each entry's patch (BlockMatcher).
    limits : In
        Writes each entry's label and maximum accepted distances (Decider).
    radii : In
        Writes each entry's radius (Decider).
    rule : In(RULE)
        The thresholds that do not depend on the entry (Decider).
    clear : In(1)
        A pulse before `start` resets `decision` to a rejection (Decider).
    decision : Out(DECISION)
        Valid from `done` until `clear` (Decider).
    done : Out(1)
        Pulses when `decision` is complete (Decider).
    candidates : In
        Reads each verified candidate (Decider).
    """

    def __init__(self, entry_count: int, low_area: bool = False) -> None:
        self._shortlister = Shortlister(entry_count)
        self._rotation = RotationEstimator(entry_count, low_area)
        self._patch_sampler = PatchSampler()
        self._block_matcher = BlockMatcher(entry_count, low_area)
        self._decider = Decider(entry_count)
        self._forwarded = (
            (self._shortlister, ("colours", "scores", "entries", "costs", "start")),
            (self._rotation, ("bins", "phases")),
            (self._patch_sampler, ("points", "samples")),
            (self._block_matcher, ("patches",)),
            (self._decider, ("limits", "radii", "rule", "clear", "decision", "done", "candidates")),
        )
        patch_pixel = data.StructLayout({"index": range(PATCH_SIZE**2), "gradient": GRADIENT})
        members = {
            "query": In(QUERY),
            "start_patch": In(1),
            "patch": Out(make_valid_only_stream(patch_pixel)),
        }
        for core, names in self._forwarded:
            members |= {name: core.signature.members[name] for name in names}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.shortlister = shortlister = self._shortlister
        m.submodules.rotation = rotation = self._rotation
        m.submodules.patch_sampler = patch_sampler = self._patch_sampler
        m.submodules.block_matcher = block_matcher = self._block_matcher
        m.submodules.decider = decider = self._decider
        for core, names in self._forwarded:
            forward_ports(m, self, core, names)
        wiring.connect(m, shortlister.o, rotation.i)
        m.d.comb += [
            shortlister.colour.eq(self.query.colour),
            patch_sampler.is_photo.eq(self.query.kind == Kind.PHOTO),
            decider.radius.eq(self.query.radius),
            decider.is_grey.eq(self.query.colour.blue == NO_CHROMA),
            decider.is_blank.eq(self.query.kind == Kind.BLANK),
        ]

        is_patch_job = Signal()
        with m.If(self.start_patch | self.start):
            m.d.sync += is_patch_job.eq(self.start_patch)
        angles, pixels = patch_sampler.angles, patch_sampler.o
        m.d.comb += [
            angles.valid.eq(rotation.o.valid | self.start_patch),
            rotation.o.ready.eq(angles.ready),
            block_matcher.i.valid.eq(pixels.valid & ~is_patch_job),
            block_matcher.i.payload.eq(pixels.payload),
        ]
        with m.If(rotation.o.valid):
            m.d.comb += angles.payload.eq(rotation.o.payload.angle)

        # Each candidate waits here until the last pixel of its patch has been sampled.
        is_patch_end = block_matcher.i.valid & is_last_pixel(pixels.payload)
        layout = rotation.o.payload.shape()
        word = rotation.o.payload.as_value()
        oldest = layout(
            add_lut_fifo(
                m, "pending", fires(rotation.o), word, is_patch_end, _MAX_CANDIDATES_IN_FLIGHT
            )
        )
        m.d.comb += block_matcher.entry.eq(oldest.entry)
        with m.If(is_patch_end):
            m.d.sync += decider.i.payload.candidate.eq(oldest)
        with m.If(block_matcher.o.valid):
            m.d.sync += decider.i.payload.mismatches.eq(block_matcher.o.payload)
        m.d.sync += decider.i.valid.eq(block_matcher.o.valid)

        pixel = pixels.payload
        is_inside = (pixel.column >= PATCH_OFFSET) & (pixel.row >= PATCH_OFFSET)
        m.d.sync += [
            self.patch.valid.eq(pixels.valid & is_patch_job & is_inside),
            self.patch.payload.gradient.eq(pixel.gradient),
            self.patch.payload.index.eq(self.patch.payload.index + self.patch.valid),
        ]
        return m
