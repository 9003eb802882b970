"""Checks many model files for `verify`, and prints a Markdown table with a row for each."""

import argparse
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from phyz_env._cli.folder_jobs import CONVEX, MEASURED, SPAWN, Cells, Job, jobs_for, run_job
from phyz_env._env.arguments import checked_edits
from phyz_env._gpu import adapters
from phyz_env._load.edits import ModelEdits
from phyz_env._load.encodings import included_files
from phyz_env._load.load import is_binary, load_model, resolve_model
from phyz_env._load.unsupported import UnsupportedModelError
from phyz_env._text import decoded

_LOADED = ("Model", "nv", "nu", "Geoms")
_ROOT = re.compile(r"<(mujoco|robot)[\s>/]")


def find_models(folder: Path) -> list[Path]:
    """The model files under a folder, without those that another of them includes."""
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    parts = {path: included_files(path.read_bytes(), path.parent) for path in filter(_is_text_model, files)}
    included = set().union(*parts.values())
    # A file that includes itself, at any depth, is listed, so that its error shows.
    whole = [path for path in parts if path.resolve() not in included or path.resolve() in parts[path]]
    return sorted([*whole, *filter(is_binary, files)])


def _is_text_model(path: Path) -> bool:
    """An .xml file may be something else, such as the manifest of a ROS package."""
    suffix = path.suffix.lower()
    if suffix == ".xml":  # Without its NULs, a model in an encoding that does not load is still listed.
        return bool(_ROOT.search(decoded(path.read_bytes()).replace("\0", "")))
    return suffix in (".mjcf", ".urdf")


def check(paths: dict[str, Path], args: argparse.Namespace) -> int:
    """Prints a row for each path, under its key. Gives 0 if every model loads, or passes, and otherwise 1."""
    edits = checked_edits(dict(args.set))
    if not args.load_only:
        adapters.choose(args.gpu)  # Raises here, rather than in every job, if there is no adapter.
    loaded = {name: _load(path, edits) for name, path in paths.items()}
    rows: dict[str, Cells] = {name: {"Model": name, "Faults": []} | cells for name, (cells, _) in loaded.items()}
    _save(rows, args.save)
    if not args.load_only:
        _measure([(name, job) for name, (_, jobs) in loaded.items() for job in jobs], paths, rows, args)
    _print_table(list(rows.values()), args.load_only)
    return int(any(row["Faults"] for row in rows.values()))


def _load(path: Path, edits: ModelEdits) -> tuple[Cells, list[Job]]:
    """Gives the cells that loading fills, and the jobs that fill the rest."""
    try:
        m = load_model(resolve_model(path, edits), edits).compiled
    except UnsupportedModelError as error:
        return {"Faults": ["refused: " + "; ".join(str(error).split("\n  - ")[1:])]}, []
    except (OSError, ValueError) as error:
        return {"Faults": [f"error: {str(error).removeprefix(f'cannot compile {path}: ')}"]}, []
    return {"nv": m.nv, "nu": m.nu, "Geoms": m.ngeom}, jobs_for(m)


def _measure(
    jobs: list[tuple[str, Job]], paths: dict[str, Path], rows: dict[str, Cells], args: argparse.Namespace
) -> None:
    jobs.sort(key=lambda entry: -rows[entry[0]]["nv"] * rows[entry[0]]["Geoms"])  # The slowest start first.
    clock = SPAWN.Lock()
    with ThreadPoolExecutor(args.jobs) as pool:
        names = {pool.submit(run_job, job, paths[name], args, clock): name for name, job in jobs}
        try:
            for done, future in enumerate(as_completed(names), 1):
                row = rows[names[future]]
                for cells in future.result():
                    row |= cells | {"Faults": row["Faults"] + cells.get("Faults", [])}
                _save(rows, args.save)
                print(f"{done} of {len(jobs)} jobs: {row['Model']}", *row["Faults"], file=sys.stderr, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)


def _save(rows: dict[str, Cells], path: Path | None) -> None:
    if path is not None:
        path.write_text(json.dumps({"version": 1, "models": list(rows.values())}, indent=1), encoding="utf-8")


def _print_table(rows: list[Cells], load_only: bool) -> None:
    convex = CONVEX if any(CONVEX[0] in row for row in rows) else ()
    columns = (*_LOADED, *(() if load_only else (*MEASURED, *convex)), "Result")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        cells = row | {"Result": "; ".join(row["Faults"]) or ("loads" if load_only else "passes")}
        print("|", " | ".join(" ".join(str(cells.get(column, "")).split()) for column in columns), "|")
    if unreached := [f"{row['Model']}: {', '.join(row['Unreached'])}" for row in rows if row.get("Unreached")]:
        print("\nNo pose reached these, so they were not compared:", *unreached, sep="\n- ")
    good = sum(not row["Faults"] for row in rows)
    print(f"\n{good} of {len(rows)} models {'load' if load_only else 'pass'}.")
