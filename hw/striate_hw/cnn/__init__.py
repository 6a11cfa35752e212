"""The CNN Universal Machine. `machine.Machine` is the top level."""
