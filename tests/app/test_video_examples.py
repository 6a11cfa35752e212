"""The Python examples in the video cores' manual."""

from support.manual import read_code_blocks


def test_examples_run():
    blur_example, template_example = read_code_blocks("video.md", "python")
    variables = {}
    exec(blur_example, variables)
    assert (variables["output"] == 200).all()
    exec(template_example, variables)
    assert len(variables["writes"]) > len(variables["core"].setting_registers)
