"""Integer square roots by the restoring method, which computes one result bit per step."""

from amaranth import C, Cat, Mux, Value

from ..stream.pipeline import Pipeline


def compute_sqrt_step(remainder: Value, root: Value, radicand_bits: Value) -> tuple[Value, Value]:
    """Return the next remainder and root, given the radicand's next two `radicand_bits`."""
    extended = Cat(radicand_bits, remainder)
    difference = extended - Cat(C(1, 2), root)
    root_bit = ~difference[-1]
    return Mux(root_bit, difference, extended)[: len(root) + 2], Cat(root_bit, root)


def add_sqrt_stages(pipeline: Pipeline, radicand: Value, name: str = "sqrt") -> Value:
    """Return the square root of an unsigned `radicand`, rounded down, in one stage per result bit.

    `name` is the prefix of the registers' names.
    """
    radicand = Cat(radicand, C(0, len(radicand) % 2))
    remainder = C(0, 0)
    root = C(0, 0)
    while len(radicand) > 2:
        remainder, root = compute_sqrt_step(remainder, root, radicand[-2:])
        remainder, root, radicand = pipeline.add_stage(
            **{
                f"{name}_remainder": remainder,
                f"{name}_root": root,
                f"{name}_radicand": radicand[:-2],
            }
        )
    _, root = compute_sqrt_step(remainder, root, radicand)
    return pipeline.add_stage(**{f"{name}_root": root})
