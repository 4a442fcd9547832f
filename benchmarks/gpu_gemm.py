"""`burn` on the first GPU, with each engine and its checks, beside torch's unchecked products."""

import argparse
import os
import sys
from collections.abc import Callable

from accelkit._selftest.torch_speed import tflops
from harness import Scorecard, alternate, burn

# For each engine, its precisions and the share of torch's speed that it should reach.
ENGINES = {
    "library": ("fp64 fp32 tf32 fp16 bf16 fp8 int8", 0.95),
    "matrix": ("tf32 fp16 bf16 fp8 int8", 0.85),
    "portable": ("fp64 fp32", None),
}


def ours(engine: str, precision: str, size: int, seconds: float) -> Callable[[], float]:
    def measure() -> float:
        os.environ.pop("ACCELKIT_ENGINE", None)
        os.environ.update({} if engine == "library" else {"ACCELKIT_ENGINE": engine})
        return float(burn(str(seconds), "-d", "0", "-p", precision, "-s", str(size))["tflops"])

    return measure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precisions", nargs="*", default=ENGINES["library"][0].split())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--size", type=int, default=8192)
    flags, card = parser.parse_args(), Scorecard()
    for precision in flags.precisions:
        engines = [name for name, (own, _) in ENGINES.items() if precision in own.split()]
        contenders = {name: ours(name, precision, flags.size, flags.seconds) for name in engines}

        def torch(precision: str = precision) -> float:
            return float(tflops("cuda", precision, [flags.size] * 3, flags.seconds))

        speeds = alternate(flags.rounds, contenders | {"torch": torch})
        for name in engines:
            target = {} if (least := ENGINES[name][1]) is None else {"at_least": least}
            card.ratio(
                f"{precision} {name} / torch", speeds[name], speeds["torch"], "TFLOP/s", **target
            )
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
