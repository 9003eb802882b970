"""Runs the parts of the benchmark by name. A part is a module here with `run(device, quick)`."""

import argparse
import importlib
import os
import sys
import time
import traceback

from phyz_env.compute import Device

_PARTS = ("runtime", "world_state", "tensors", "image", "sheaf", "rollout")
_ON_REQUEST = "tiles"  # A tuning aid, which compiles many kernels.


def main() -> int:
    known = [*_PARTS, _ON_REQUEST]
    parser = argparse.ArgumentParser(
        prog="python -m scripts.compute_bench", description="Times the compute utilities beside their peers."
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(known)}; by default all but {_ON_REQUEST}")
    parser.add_argument("--quick", action="store_true", help="small sizes and few runs, to see that it works")
    parser.add_argument("--gpu", help="an adapter's index, or part of its name")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in known]:
        parser.error(f"parts must be among {known}, got {unknown}")

    device = Device(args.gpu)
    print(f"{device.info}, {device.info.driver}; {os.cpu_count()} CPU cores")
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


if __name__ == "__main__":
    sys.exit(main())
