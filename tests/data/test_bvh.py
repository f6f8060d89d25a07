import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gated_jax import data
from gated_jax.data import clips
from gated_jax.errors import InputError

FREE = "CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation"
LIMB = "JOINT Limb {{ OFFSET {} CHANNELS 1 Xrotation End Site {{ OFFSET {} }} }}"
LIMBS = " ".join(LIMB.format(*each) for each in [("0 9 0", "0 60 0"), ("9 0 0", "0 -90 0"), ("-9 0 0", "0 -90 0")])
HIPS = f"Hips {{ OFFSET 0 0 0 {FREE} {LIMBS} }}"
T = np.arange(40)
SWING = 25 * np.sin(0.3 * T)[:, None] * [0, 1, -1]


def walk(turn=None, height=90, speed=5):
    """The channels of a walk along a curve, in a world that is turned."""
    turn = Rotation.from_euler("xz", turn or (0, 0), degrees=True)
    heading = turn * Rotation.from_euler("yx", np.c_[T, 0 * T + 2], degrees=True)
    return np.c_[turn.apply(np.c_[T, 0 * T + height, speed * T]), heading.as_euler("ZXY", degrees=True), SWING]


def saved(path, values, root=HIPS, frames=None):
    path.parent.mkdir(exist_ok=True, parents=True)
    head = f"HIERARCHY\nROOT {root}\nMOTION\nFrames: {frames or len(values)}\nFrame Time: 0.04"
    np.savetxt(path, values, header=head, comments="")
    return path


@pytest.fixture
def poses(tmp_path):
    found = data.read_bvh(saved(tmp_path / "plain.bvh", walk())).poses()
    np.testing.assert_allclose(found[:, 0], [[0, 90, 0]] * 40, atol=1e-3)
    return found


@pytest.mark.parametrize(
    ("up", "turn"), [("z", (90, 0)), ("x", (0, -90)), ("-y", (180, 0)), ("-z", (-90, 0)), ("-x", (0, 90))]
)
def test_any_up_axis_gives_the_same_poses_and_is_named(up, turn, poses, tmp_path):
    with pytest.warns(UserWarning, match=f"^{up} seems to point up"):
        found = clips.read_clips(saved(tmp_path / "a.bvh", walk(turn)))
    np.testing.assert_allclose(found["x"], poses, atol=1e-3)


def test_y_stays_up_for_a_body_that_lies_swims_or_has_no_floor(tmp_path):
    lying, swimming = walk(height=20, speed=0), walk(height=-200, speed=20)
    lying[:, 3:6] = swimming[:, 3:6] = 0, 80, 0
    lying[:, 6:] = 0
    for values in (lying, swimming, walk(height=0, speed=0)):
        assert data.read_bvh(saved(tmp_path / "a.bvh", values)).up() == "y"


@pytest.mark.parametrize("beside", ["", "JOINT Target { OFFSET 0 0 0 End Site { OFFSET 1 0 0 } }"])
def test_the_hips_replace_a_fixed_root(beside, poses, tmp_path):
    root = f"Floor {{ OFFSET 0 0 0 {FREE} {beside} JOINT {HIPS} }}"
    values = np.c_[np.tile([7, 0, 0, 0, -90, 0], (40, 1)), walk((90, 0))]
    motion = data.read_bvh(saved(tmp_path / "a.bvh", values, root))
    assert (motion.names[0], motion.parents) == ("Hips", [-1, 0, 1, 0, 3, 0, 5])
    np.testing.assert_allclose(motion.poses(), poses, atol=1e-3)


def test_hips_at_rest_keep_their_limbs(tmp_path):
    root = HIPS.replace("CHANNELS 1", "CHANNELS 2 Yposition", 1)
    values = np.c_[np.zeros((40, 6)), 0 * T + 9, T, np.zeros((40, 2))]
    assert len(data.read_bvh(saved(tmp_path / "a.bvh", values, root)).names) == 7


@pytest.mark.parametrize("frames", [39, 41])
def test_the_frames_that_are_there_count(frames, poses, tmp_path):
    with pytest.warns(UserWarning, match=f"announces {frames} frames, and all its 40"):
        np.testing.assert_array_equal(data.read_bvh(saved(tmp_path / "a.bvh", walk(), frames=frames)).poses(), poses)
    with pytest.raises(InputError, match="frames of 9"):  # though these values would fill 20 frames
        data.read_bvh(saved(tmp_path / "a.bvh", np.ones((18, 10))))


@pytest.mark.parametrize(
    "styles",
    [
        {"set1_walk_fast_001": "fast", "set1_walk_slow_001": "slow"},
        {"a_01_fast": "fast", "a_02_slow": "slow"},
        {"walk": "", "walk_slow": "slow"},
        {"01_walk": "01", "02_run": "02"},
        {"walk_take1": "walk", "walk_take2": "walk"},
        {"all/in_haste/a_1": "in_haste", "all/slow/b_1": "slow"},
    ],
)
def test_a_style_is_what_tells_the_files_apart_and_is_found_again_for_one_file(styles, tmp_path):
    files = [saved(tmp_path / f"{name}.bvh", walk()) for name in styles]
    (tmp_path / "._a.bvh").write_text("?")
    assert clips.read_clips(tmp_path)["style"][::40].tolist() == list(styles.values())
    names = [clips.read_clips(file, training=False)["style"][0] for file in files]
    assert [clips.style_named(name, set(styles.values())) for name in names] == list(styles.values())
