"""Inserts faults into a component by editing the source of one of its methods."""

import inspect
import textwrap


def patch_method_source(monkeypatch, component, method_name, original, replacement):
    """Replace the only occurrence of `original` in a method, until the end of the test."""
    method = getattr(component, method_name)
    source = textwrap.dedent(inspect.getsource(method))
    assert source.count(original) == 1
    namespace = {}
    exec(source.replace(original, replacement), method.__globals__, namespace)
    monkeypatch.setattr(component, method_name, namespace[method_name])
