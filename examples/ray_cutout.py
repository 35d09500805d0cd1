"""Cuts out a large directory of photos with Ray Data, on one machine or on a cluster.

Usage: python examples/ray_cutout.py PHOTOS OUT
It needs `pip install 'ray[data]'`. On a cluster, both directories must be on a shared disk.
`a.jpg` becomes `a.jpg.png`, a name that no other photo can have.
"""

import sys
from pathlib import Path
from typing import Any

import ray

import mattekit
from mattekit.data.image_files import list_images


class CutoutWorker:
    """Ray creates one for each core, and distributes the rows among them."""

    def __init__(self, matter: mattekit.Matter) -> None:
        self.matter = matter

    def __call__(self, row: dict[str, Any]) -> dict[str, str]:
        target = Path(row["target"])
        try:
            if not target.exists():  # so that a second run does only what is missing
                self.matter.save(row["source"], target)
        except mattekit.MattekitError as error:
            return {"error": str(error)}
        return {"error": ""}


def main(photos: str, output: str) -> bool:
    """Cuts out the directory `photos` into `output`, and returns whether all succeeded."""
    sources, directory = list_images(Path(photos).resolve()), Path(output).resolve()
    directory.mkdir(parents=True, exist_ok=True)
    rows = [{"source": str(path), "target": f"{directory / path.name}.png"} for path in sources]
    ray.init(ignore_reinit_error=True)
    results = ray.data.from_items(rows).map(
        CutoutWorker,
        fn_constructor_args=[mattekit.Matter(threads=1)],
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=None),
        num_cpus=1,
    )
    errors = [row["error"] for row in results.iter_rows() if row["error"]]
    print(*errors, f"{len(rows) - len(errors)} of {len(rows)} photos are in {directory}", sep="\n")
    return not errors


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
