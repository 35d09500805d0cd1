import re
import shlex
from operator import attrgetter
from pathlib import Path

import pytest

import mattekit
from clips import write_clip
from mattekit.networks.catalogue import NETWORKS
from mattekit.training.recipe_files import load_recipe
from support import (
    make_disc_matte,
    make_exact_trimap,
    quantize_matte,
    save_image,
    write_backgrounds,
    write_cutouts,
    write_labelled_set,
)

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def example_files(cli, tmp_path, portrait):
    """Writes the input files that the manual's examples name, in the working directory."""
    alpha = make_disc_matte(*portrait.shape[:2])
    for name in ("photo.jpg", "photos/a.jpg"):
        save_image(tmp_path / name, portrait)
    for name in ("trimap.png", "trimaps/a.png"):
        save_image(tmp_path / name, make_exact_trimap(alpha))
    for name in ("predicted/a.png", "truth/a.png", "masks/a.png"):
        save_image(tmp_path / name, quantize_matte(alpha))
    for name in ("clip.mp4", "waves.mp4"):
        write_clip(tmp_path / name, [portrait[::4, ::4]] * 2)
    write_labelled_set(tmp_path / "people")
    write_labelled_set(tmp_path / "portraits", 2)
    write_cutouts(tmp_path / "foregrounds")
    write_backgrounds(tmp_path / "backgrounds")


@pytest.mark.parametrize(
    "name",
    ["README", "cutting-out", "batches", "framing", "video", "adapting", "composition", "metrics"],
)
def test_page_examples_run(cli, example_files, name):
    (page,) = (page for page in PAGES if page.stem == name)
    lines = "".join(extract_code_blocks(page, "sh")).splitlines()
    commands = [line for line in lines if line.startswith("mattekit ") and "<" not in line]
    assert commands
    for command in commands:
        result = cli(*shlex.split(command, comments=True)[1:])
        assert result.code == 0, (command, result.err)
    exec("".join(extract_code_blocks(page, "python")), {"__name__": "__main__"})


@pytest.mark.parametrize("name", ["training", "studies"])
def test_training_examples_run_for_one_step(cli, example_files, portrait, name):
    save_image(Path("photos/b.jpg"), portrait[:300])
    overrides = [
        "--steps=1",
        "--set=batch=2",
        "--set=data.size=64",
        "--set=network.pretrained=false",
    ]
    extra_arguments = {"train": overrides, "study": [*overrides, "--seeds=1"]}
    row_by_study = {"styles": "triplet", "norms": "cibr", "adaption": "both"}
    for line in extract_code_blocks(ROOT / f"docs/{name}.md", "sh")[0].splitlines():
        arguments = shlex.split(line.replace("--minutes 30", ""))[1:]
        row_filter = [f"--only={row_by_study[arguments[1]]}"] if arguments[0] == "study" else []
        result = cli(*arguments, *extra_arguments.get(arguments[0], ()), *row_filter)
        assert result.code == 0, (line, result.err)


def test_example_and_committed_recipes_load(tmp_path):
    (tmp_path / "example.toml").write_text(*extract_code_blocks(ROOT / "docs/training.md", "toml"))
    assert load_recipe(tmp_path / "example.toml").data.composed.share == 0.25
    for path in set((ROOT / "recipes").rglob("*.toml")) - {ROOT / "recipes/scenes/assets.toml"}:
        assert "research" in load_recipe(path).export.terms


def test_python_reference_lists_public_names_and_examples_run(example_files):
    page = ROOT / "docs/python.md"
    documented_names = set(re.findall(r"`mattekit\.([\w.]+)`", page.read_text()))
    public_names = {*mattekit.__all__, "__version__"}
    for module in mattekit._SUBMODULES:
        public_names |= {f"{module}.{name}" for name in getattr(mattekit, module).__all__}
    assert {name for name in documented_names if not name.startswith("Matter.")} == public_names
    attrgetter(*documented_names)(mattekit)
    try:
        exec("".join(extract_code_blocks(page, "python")), {"__name__": "__main__"})
    finally:
        NETWORKS.pop("tiny", None)
    assert Path("runs/tiny/model.onnx").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or anchor in list_anchors(path)
