"""Arithmetic that the cores share: combinational, pipelined and bit-serial."""
