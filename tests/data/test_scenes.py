import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mattekit.core.errors import MattekitError
from mattekit.data.layouts import find_labelled_images
from mattekit.data.scenes import (
    SceneAssets,
    lighting,
    load_assets,
    render_scene,
    rendering,
    subjects,
    write_scenes,
)
from mattekit.data.scenes.hands import hold_in_hands
from mattekit.data.scenes.layers import composite_layer, resize_to_fit
from mattekit.data.scenes.sampler import Sampler
from mattekit.data.scenes.vessels import add_refraction, draw_glass
from support import write_backgrounds, write_cutouts

COMMAND = ("compose", "--scenes", "-o", "set", "--size", 128, "--count", 4)
DRAW_FUNCTIONS = [*subjects.PRODUCTS, *subjects.THIN_OBJECTS, *subjects.GRAPHICS, draw_glass]


def create_sampler(seed):
    return Sampler(SceneAssets(), np.random.default_rng(seed))


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*.*")}


def test_scene_depends_only_on_seed_and_index():
    first, other_index, other_seed, repeated = (
        render_scene(SceneAssets(), seed, index, 128)
        for seed, index in ((1, 2), (1, 3), (2, 2), (1, 2))
    )
    assert np.array_equal(first.image, repeated.image)
    assert np.array_equal(first.alpha, repeated.alpha)
    assert not np.array_equal(first.alpha, other_index.alpha)
    assert not np.array_equal(first.alpha, other_seed.alpha)


@pytest.mark.parametrize("category", rendering.CATEGORIES)
def test_category_renders_without_assets(category, monkeypatch):
    monkeypatch.setattr(rendering, "CATEGORIES", {category: 1})
    for index in range(4):
        scene = render_scene(SceneAssets(), 0, index, 160)
        assert (scene.category, scene.content) == (category, "things")
        assert scene.image.shape == (*scene.alpha.shape, 3)
        assert scene.alpha.size == pytest.approx(160**2, rel=0.02)
        assert scene.alpha.max() > 200
        assert ((scene.alpha > 0) & (scene.alpha < 255)).any()


@pytest.mark.parametrize("category", ["product", "thin", "hand", "showroom"])
def test_matte_equals_difference_matte(category, monkeypatch):
    """Renders each scene on black and on white, whose difference is 255 − alpha."""
    monkeypatch.setattr(rendering, "CATEGORIES", {category: 1})
    monkeypatch.setattr(rendering, "_MIN_CONTRAST", 0)
    monkeypatch.setattr(lighting, "apply_camera_response", lambda sampler, image: image)
    render_photo, scenes = rendering._render_photo, []
    for level in (0, 255):

        def replace_backdrop(*arguments, level=level):
            backdrop, layer = render_photo(*arguments)
            return np.full_like(backdrop, level), layer

        monkeypatch.setattr(rendering, "_render_photo", replace_backdrop)
        scenes.append(render_scene(SceneAssets(), 0, 0, 192))
    transparency = scenes[1].image.astype(int) - scenes[0].image
    assert np.abs(255 - transparency - scenes[0].alpha[..., None]).max() <= 2


@pytest.mark.parametrize("draw", DRAW_FUNCTIONS, ids=lambda draw: draw.__name__)
def test_object_has_no_bright_fringe(draw):
    layer = draw(create_sampler(0)).astype(int)
    assert layer[..., 3].max() == 255
    assert (layer[..., :3] - layer[..., 3:]).max() <= 3


@pytest.mark.parametrize("seed", range(6))
def test_hand_is_opaque_and_its_arm_leaves_the_frame(seed):
    product = np.full((200, 100, 4), 255, np.uint8)
    alpha = hold_in_hands(create_sampler(seed), product, (256, 256))[..., 3]
    assert max(edge.max() for edge in (alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1])) == 255
    interior = cv2.erode((alpha > 0).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    assert (alpha[interior] == 255).mean() > 0.98


def test_glass_is_translucent_with_a_minimum_alpha():
    alphas = []
    for seed in range(6):
        layer = np.zeros((300, 300, 4), np.uint8)
        composite_layer(layer, resize_to_fit(draw_glass(create_sampler(seed)), 280, 280), 10, 10)
        alpha = add_refraction(layer, np.full((300, 300, 3), 90, np.uint8))[..., 3]
        alphas.append(alpha[cv2.erode(np.uint8(alpha > 0), np.ones((7, 7), np.uint8)) > 0])
    assert 0.3 * 255 < np.concatenate(alphas).min() < 0.6 * 255


@pytest.mark.parametrize(("people", "expected"), [("true", "subjects"), ("false", "things")])
def test_foreground_set_decides_content(people, expected, tmp_path, monkeypatch):
    write_cutouts(tmp_path / "fg"), write_backgrounds(tmp_path / "bg")
    path = tmp_path / "assets.toml"
    path.write_text(f'backgrounds = ["bg"]\n[[foregrounds]]\ndirectory = "fg"\npeople = {people}')
    monkeypatch.setattr(rendering, "CATEGORIES", {"cutout": 1})
    assert {render_scene(load_assets(path), 0, index, 128).content for index in range(3)} == {
        expected
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("backgrounds = [", "not valid TOML"),
        ('background = ["bg"]', "unknown key 'background'"),
        ('backgrounds = "bg"', "backgrounds must be a list"),
        ('prints = ["missing"]', "missing: cannot be listed"),
        ('fonts = ["."]', "contains no .otf or .ttf fonts"),
        ("[[foregrounds]]\nweight = 2", "needs a directory"),
        ('[[foregrounds]]\ndirectory = "."\nweight = 0', "weight must be positive"),
        ('[[foregrounds]]\ndirectory = "."\npeople = "no"', "people must be a bool"),
    ],
)
def test_invalid_assets_file_names_the_cause(content, message, tmp_path):
    (tmp_path / "assets.toml").write_text(content)
    with pytest.raises(MattekitError, match=message):
        load_assets(tmp_path / "assets.toml")


def test_command_writes_labelled_sets_and_protects_them(cli):
    assert cli(*COMMAND).code == 0
    rows = [json.loads(line) for line in Path("set/manifest.jsonl").read_text().splitlines()]
    items = find_labelled_images(Path("set/things"))
    assert (
        [item.name for item in items]
        == [row["name"] for row in rows]
        == [f"{index:06d}" for index in range(4)]
    )
    assert np.array_equal(Image.open(items[3].label), render_scene(SceneAssets(), 0, 3, 128).alpha)
    expected = read_files("set")
    assert "pass --overwrite" in cli(*COMMAND).err
    write_cutouts(Path("fg")), write_backgrounds(Path("bg"))
    assert (
        "contains a set with things/" in cli("compose", "fg", "bg", "-o", "set", "--overwrite").err
    )
    assert read_files("set") == expected
    assert cli(*COMMAND, "--count", 1, "--overwrite").code == 0
    assert len(find_labelled_images(Path("set/things"))) == 1


def test_interrupted_set_is_resumed(tmp_path):
    def interrupt(done_count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_scenes(SceneAssets(), tmp_path / "resumed", 3, size=128, report_progress=interrupt)
    done_counts = []
    write_scenes(
        SceneAssets(), tmp_path / "resumed", 3, size=128, report_progress=done_counts.append
    )
    write_scenes(SceneAssets(), tmp_path / "expected", 3, size=128)
    assert done_counts == [2, 3]
    assert read_files(tmp_path / "resumed") == read_files(tmp_path / "expected")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*COMMAND, "--style", "dim"), "--style does not apply"),
        ((*COMMAND, "--size", 32), "size must be from 128"),
        (("compose", "-o", "set"), "are required"),
        (("compose", "fg", "bg", "-o", "set", "--assets", "assets.toml"), "needs --scenes"),
    ],
)
def test_command_rejects_invalid_options(cli, arguments, message):
    result = cli(*arguments)
    assert result.code != 0
    assert message in result.err
    assert not Path("set").exists()
