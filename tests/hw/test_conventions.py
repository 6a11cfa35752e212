"""The RTL's conventions: named signals and documented ports."""

import inspect
import re

import pytest
from amaranth import Fragment
from amaranth.hdl import _ir
from amaranth.lib import wiring

from striate_hw.bus.register_decoder import RegisterDecoder
from striate_hw.bus.register_file import RegisterFile
from striate_hw.camera.system import CameraSystem
from striate_hw.uart_soc import UartSoc
from striate_model.etherbone import DEFAULT_IP_ADDRESS
from striate_model.settings import CONFIGS


@pytest.fixture(
    scope="module",
    params=[
        lambda: UartSoc(CONFIGS["tiny"], 1e6, 100_000),
        lambda: CameraSystem([], DEFAULT_IP_ADDRESS),
    ],
    ids=["paper and CNN", "recogniser and camera"],
)
def design(request):
    return Fragment.get(request.param(), None).prepare(ports=[])


def iterate_fragments(design):
    for fragment, info in design.fragments.items():
        yield ".".join(info.name), fragment, info


def test_every_signal_and_submodule_has_a_name(design):
    assert isinstance(design, _ir.Design)
    names = [
        f"{path}.{name}"
        for path, _, info in iterate_fragments(design)
        for name in info.signal_names.values()
    ]
    assert len(names) > 5000
    assert [name for name in names if re.search(r"\.(U?\$)", name)] == []


def test_every_component_documents_its_ports_and_latency(design):
    components = {
        type(origin): origin
        for _, fragment, _ in iterate_fragments(design)
        for origin in fragment.origins or ()
        if type(origin).__module__.startswith("striate_hw")
        and issubclass(type(origin), wiring.Component)
    }
    assert len(components) > 20
    omissions = []
    for component_class, component in components.items():
        docstring = inspect.cleandoc(component_class.__doc__ or "")
        members = docstring.partition("Members\n")[2]
        # A register file has a port for each register and window of its map.
        is_register_file = issubclass(component_class, RegisterFile | RegisterDecoder)
        ports = [] if is_register_file else component.signature.members
        missing = [name for name in ports if not re.search(rf"\b{name}\b", members)]
        if "latenc" not in docstring.lower():
            missing.append("latency")
        omissions += [f"{component_class.__name__}: {name}" for name in missing]
    assert omissions == []
