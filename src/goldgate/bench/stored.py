"""Benchmarks on disk. Each is its JSON report, so such a file serves wherever a run id does."""

from pathlib import Path

import msgspec

from goldgate.bench.results import Benchmark
from goldgate.errors import InputError
from goldgate.system.files.json import encode_redacted
from goldgate.system.files.text import read_text, replacing
from goldgate.system.layout import STATE_FOLDER, state_folder


def save_benchmark(benchmark: Benchmark, folder: Path) -> Benchmark:
    """Store it, and return it as it will be read back, with any secret masked."""
    path = state_folder(folder) / "bench" / f"{benchmark.run}.json"
    with replacing(path) as file:
        file.write(encode_redacted(benchmark))
    return _read(path)


def open_benchmark(reference: str | None, folder: Path) -> Benchmark:
    """The run with this id or this start of one, a JSON report's path, or else the latest run."""
    if reference and (reference.endswith(".json") or Path(reference).is_file()):
        return _read(Path(reference))
    stored = sorted((folder / STATE_FOLDER / "bench").glob("*.json"), key=_age)
    if not stored:
        fix = "run `goldgate bench triage DATA` here, or name a JSON report"
        raise InputError("no benchmark is stored in this folder", fix)
    if not reference:
        return _read(stored[-1])
    found = [path for path in stored if path.stem.startswith(reference)]
    if len(found) != 1:
        ids = ", ".join(path.stem for path in (found or stored)[-5:])
        cause = f"{len(found) or 'no'} stored benchmarks have the id `{reference}`"
        raise InputError(cause, f"use one of: {ids}")
    return _read(found[0])


def _age(path: Path) -> tuple[str, int]:
    """An id tells the second of a run, and the file's time orders runs within that second."""
    return path.stem.rpartition("-")[0], path.stat().st_mtime_ns


def _read(path: Path) -> Benchmark:
    fix = "name a file that `goldgate bench` wrote with -o FILE.json"
    try:
        benchmark = msgspec.json.decode(read_text(path), type=Benchmark)
    except msgspec.DecodeError as error:
        raise InputError(f"it is no benchmark report: {error}", fix, path) from error
    ids = {issue.id for issue in benchmark.issues}
    predicted = {each.id for condition in benchmark.conditions for each in condition.predictions}
    if not predicted <= ids or {len(each.predictions) for each in benchmark.baselines} != {
        len(ids)
    }:
        raise InputError("its predictions do not fit its issues", fix, path)
    return benchmark
