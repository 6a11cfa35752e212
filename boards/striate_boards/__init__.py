"""Board definitions, and the tool flow from a configuration to a bitstream and its report."""
