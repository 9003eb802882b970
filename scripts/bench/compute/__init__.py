"""Times the compute utilities beside numpy, scipy, OpenCV and torch."""

import argparse
import importlib
import sys
import time
import traceback

from phyz_env.compute import Device

from .. import report

# A part is a module here with `run(device, quick)`.
_PARTS = ("runtime", "world_state", "tensors", "image", "sheaf", "rollout")
_ON_REQUEST = "tiles"  # A tuning aid, which compiles many kernels.
_KNOWN = [*_PARTS, _ON_REQUEST]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(_KNOWN)}; by default all but {_ON_REQUEST}")
    parser.add_argument("--quick", action="store_true", help="small sizes and few runs, to see that it works")
    parser.add_argument("--gpu", help="an adapter's index, or part of its name")


def run(args: argparse.Namespace) -> int:
    if unknown := [part for part in args.parts if part not in _KNOWN]:
        sys.exit(f"parts must be among {_KNOWN}, got {unknown}")
    device = Device(args.gpu)
    print(report.machine(device.info))
    print("Times are warm, synchronised medians. A ratio is the peer's time over ours, so above 1x we win.")
    failed = False
    for part in args.parts or _PARTS:
        print(f"\n== {part}", flush=True)
        start = time.perf_counter()
        try:
            importlib.import_module(f"{__package__}.{part}").run(device, args.quick)
        except Exception:
            traceback.print_exc()
            failed = True
        device.pool.clear()
        print(f"({time.perf_counter() - start:.0f} s)", flush=True)
    return int(failed)
