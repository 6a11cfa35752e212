import pytest

from striate_hw.bus.axi_lite import AxiLiteSlave
from striate_hw.job_controller import JobController
from striate_hw.stream.buffers import CreditFifo, LineBuffer
from striate_sim.formal.__main__ import PROOFS
from striate_sim.formal.harness import ProofError
from striate_tools.external import ToolError
from support.source_patches import patch_method_source


@pytest.mark.parametrize("name", PROOFS)
def test_proof(name, tmp_path):
    counts = PROOFS[name]().run_proof(tmp_path)
    assert counts.assertions >= 5
    assert counts.covers >= 2


@pytest.mark.parametrize(
    ("name", "component", "method", "original", "faulty"),
    [
        ("axi_lite", AxiLiteSlave, "elaborate", "m.If(axi.bready)", "m.If(1)"),
        ("axi_lite", AxiLiteSlave, "elaborate", " & (has_data | axi.wvalid)", ""),
        ("credit_fifo", CreditFifo, "elaborate", "(m, self._depth,", "(m, self._depth + 1,"),
        ("line_buffer", LineBuffer, "elaborate", "read_count[:index_width].all()", "read_count[0]"),
        ("ownership", JobController, "_control_video", " | mode.enable & ~is_paused", ""),
    ],
    ids=["pulsed response", "early response", "short FIFO", "line freed early", "host and video"],
)
def test_a_faulty_design_fails_its_proof(
    name, component, method, original, faulty, tmp_path, monkeypatch
):
    patch_method_source(monkeypatch, component, method, original, faulty)
    with pytest.raises(ProofError, match=r"cannot prove \w+\.py:\d+"):
        PROOFS[name]().run_proof(tmp_path)


@pytest.mark.parametrize("method", ["add_cutpoint", "get_internal_signal"])
def test_a_path_that_is_not_in_the_design_is_an_error(method, tmp_path):
    harness = PROOFS["credit_fifo"]()
    getattr(harness, method)("renamed")
    with pytest.raises(ToolError, match="renamed"):
        harness.run_proof(tmp_path)
