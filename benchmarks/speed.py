"""Compares mattekit with Robust Video Matting (RVM), MediaPipe, IS-Net and PyMatting.

Each SET holds image/, alpha/ and optionally trimap/. Sets named as in the model card have error
targets. `subjects`, `cars`, `renders` and `objects` are cut out with the subject "any", beside
IS-Net; other sets with the default subject, beside RVM and MediaPipe. The speed targets are for the
first SET, which needs portraits of about 1600 pixels, with trimaps. The exit status is 1 on a miss.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import accuracy
import processes
from peers import TimedFunction, add_timer, load_isnet, load_rvm, start_peer_process
from plot import plot_tables
from targets import Target, get_exit_status, print_targets
from workloads import measure_workloads

PARTS = ("levels", "trimap", "foreground", "eval", "batch", "large", "workloads")

type TablesBySet = dict[str, dict[str, accuracy.ScoreTable]]  # by set, then by part


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    add_file = partial(parser.add_argument, type=Path, metavar="FILE")
    add_file("--rvm", required=True, help="RVM's MobileNetV3 ONNX file")
    add_file("--isnet", help="IS-Net's ONNX file")
    add_file("--peers", help="a Python interpreter that has MediaPipe and PyMatting")
    parser.add_argument("--output", "-o", type=Path, default=Path("out/speed"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    if not options.peers and {"trimap", "foreground"} & set(options.only):
        parser.error("trimap and foreground need --peers; pass it, or omit them with --only")
    if {"trimap", "eval"} & set(options.only) and not (options.sets[0] / "trimap").is_dir():
        parser.error(f"{options.sets[0]}: has no trimap/, which trimap and eval need")
    return options


def score_sets(
    options: argparse.Namespace, call_peer: TimedFunction | None, tables_by_set: TablesBySet
) -> Iterator[Target]:
    """Adds every set's tables to `tables_by_set`, and yields the error targets."""
    people_peers = {"RVM": add_timer(load_rvm(options.rvm))}
    if call_peer:
        people_peers["MediaPipe"] = partial(call_peer, "mediapipe")
    any_subject_peers = {"IS-Net": add_timer(load_isnet(options.isnet))} if options.isnet else {}
    for directory in options.sets:
        print(directory, flush=True)
        cases, tables = accuracy.load_set(directory), tables_by_set.setdefault(str(directory), {})
        if "levels" in options.only:
            is_any_subject = directory.name in accuracy.ANY_SUBJECT_SETS
            peers = any_subject_peers if is_any_subject else people_peers
            tables["levels"] = accuracy.compare_levels(directory.name, cases, peers)
        if "trimap" in options.only and cases[0].trimap is not None:
            tables["trimap"] = accuracy.compare_trimap_solvers(cases, call_peer)
        yield from accuracy.check_errors(directory.name, tables)


def measure_speed(
    options: argparse.Namespace, call_peer: TimedFunction | None, tables_by_set: TablesBySet
) -> Iterator[Target]:
    """Yields the speed targets of the parts in `options.only`, on the first set."""
    first_set = options.sets[0]
    if first_set.name in accuracy.ANY_SUBJECT_SETS:
        print(f"No speed target is measured: the first set, {first_set}, is not a set of people")
        return
    cases, tables = accuracy.load_set(first_set), tables_by_set[str(first_set)]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        parts = {
            "levels": lambda: accuracy.check_level_times(tables["levels"]),
            "trimap": lambda: accuracy.check_trimap_ratios(tables["trimap"]),
            "foreground": lambda: accuracy.measure_foreground(cases, call_peer),
            "eval": lambda: accuracy.measure_scoring(cases),
            "batch": lambda: processes.measure_batches(cases, directory),
            "large": lambda: processes.measure_large_photos(cases, directory),
            "workloads": lambda: measure_workloads([case.image for case in cases], directory),
        }
        for part in options.only:
            yield from parts[part]()


def main() -> int:
    options, tables_by_set = parse_arguments(), {}
    with start_peer_process(options.peers) if options.peers else nullcontext() as call_peer:
        targets = print_targets(score_sets(options, call_peer, tables_by_set))
        targets += print_targets(measure_speed(options, call_peer, tables_by_set))
    options.output.mkdir(parents=True, exist_ok=True)
    rows = [
        {
            "name": target.name,
            "value": float(target.value),
            "met": target.is_met,
            "detail": target.detail,
        }
        for target in targets
    ]
    report = json.dumps({"sets": tables_by_set, "targets": rows}, indent=1)
    (options.output / "speed.json").write_text(report)
    if tables := tables_by_set[str(options.sets[0])]:
        plot_tables(tables, options.output / "speed.png")
    return get_exit_status(targets)


if __name__ == "__main__":
    sys.exit(main())
