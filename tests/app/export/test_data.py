"""The options and the errors of `striate export gallery`, `template` and `program`."""

import pytest

from striate import Gallery
from striate.export.data import select_data_name
from support.camera import make_gallery


@pytest.fixture(scope="module")
def gallery():
    return make_gallery({"key": "key"}, decoy_count=3)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch, gallery):
    monkeypatch.chdir(tmp_path)
    gallery.save("objects.npz")
    Gallery().save("empty.npz")
    (tmp_path / "slow.toml").write_text("A = 0.9995\nB = 0.0005\ninitial_state = 0\n")


def test_the_result_lists_the_files_and_the_planes(striate):
    (result,) = striate("export template recall -o out --size 40x30 --step 0.125")
    assert result["files"] == ["out/recall_data.h", "out/recall_data.c"]
    assert (result["width"], result["height"]) == (40, 30)
    assert (result["inputs"], result["outputs"]) == (["picture", "state"], ["state"])
    assert not striate.errors


def test_a_step_that_depends_on_the_image_has_a_note(striate):
    (fine,) = striate("export template ccd_horizontal -o out")
    assert "`striate cnn` uses a larger one" in striate.errors[0]
    (coarse,) = striate("export template ccd_horizontal -o out --binary")
    assert fine["step"] < coarse["step"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("template edge --size 257x100", "does not divide an image into tiles"),
        ("template edge --size 0x100", "--size must be 1x1 to 256x256"),
        ("template edge --config pathway", "has no CNN"),
        ("template edge --function sigmoid --time 1", "build --config cnn"),
        ("template edge --state slow=1", "has no layer 'slow'"),
        ("template edge --name ../edge", "--name must be"),
        ("template edge --name Striate", "--name must be"),
        ("template slow.toml --config cnn", "the host must detect its equilibrium"),
        ("template edge --core cnn_stream --config cnn", "--config needs --core soc"),
        ("template edge --core cnn_stream --state image", "--state must be a number"),
        ("template edge --core cnn_stream --boundary periodic", "cannot run edge"),
        ("template edge --core cnn_stream --set lanes=4", "expected an integer for one of width"),
        ("program skeletonise --set binary_planes=1", "so reduce --size"),
        ("program life --set generations=2", "use --setting generations=VALUE"),
        ("gallery empty.npz", "the gallery is empty"),
        ("gallery objects.npz --config paper", "needs a build with robust=1"),
        ("gallery objects.npz --config full --preset paper", "such as --config paper"),
        ("gallery objects.npz --set entries=3", "at most 3 entries, not 4"),
        ("gallery objects.npz --set groups=1", "groups must be at least 4"),
    ],
)
def test_what_the_driver_cannot_run_is_rejected(striate, tmp_path, command, message):
    striate(f"export {command} -o out", status=1)
    assert message in striate.errors[-1]
    assert not (tmp_path / "out").exists()


def test_a_users_file_is_not_replaced(striate, tmp_path):
    (tmp_path / "edge_data.c").write_text("mine")
    striate("export template edge -o .", status=1)
    assert (tmp_path / "edge_data.c").read_text() == "mine"
    assert not (tmp_path / "edge_data.h").exists()


@pytest.mark.parametrize(
    ("source_name", "expected"),
    [
        ("my parts-2", "my_parts_2"),
        ("2d", "gallery_2d"),
        ("零件", "gallery"),
        ("striate", "gallery_striate"),
        ("x" * 100, "gallery_" + "x" * 56),
    ],
)
def test_the_default_name_is_a_c_identifier(source_name, expected):
    assert select_data_name(None, "gallery", source_name) == expected
