"""Averages runs that were fine-tuned from one start (a model soup, Wortsman et al. 2022).

Usage: python recipes/average_weights.py OUTPUT.safetensors RUN RUN...
"""

import sys
from pathlib import Path

from mattekit.training.weights import interpolate_weights, load_network, save_network


def main(output: Path, first: Path, *others: Path) -> None:
    network, description = load_network(first)
    for count, run in enumerate(others, 2):
        interpolate_weights(network, load_network(run)[0].state_dict(), 1 / count)
    save_network(network, description, output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
