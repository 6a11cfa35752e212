"""Simulation and verification: Verilator simulators, cocotb benches and formal proofs."""
