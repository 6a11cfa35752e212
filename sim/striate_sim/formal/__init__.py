"""Proofs by k-induction, with SymbiYosys. `python -m striate_sim.formal` runs them."""
