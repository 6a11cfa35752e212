"""The compiler from a Program to the instruction words and kernels for one Build.

The hardware computes one 3x3 correlation per pass over the cells. The modules, from first to last:

- `piecewise` decomposes an output function into segments that one pass each can apply.
- `kernels` decomposes a weighted sum over any neighbourhoods into integer 3x3 kernels.
- `lowering` converts a RunTemplate operation into the sequences that `passes` defines.
- `allocation` checks the build's capabilities, and assigns each plane a position in its RAM.
- `assembler` encodes the instructions and kernels, and formats the listing.
"""
