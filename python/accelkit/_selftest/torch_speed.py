"""Times torch's products, with the input and output types that accelkit uses.

The binary embeds this file, so it imports nothing of the package's.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable

import torch

INPUTS = {
    "fp64": "float64",
    "fp32": "float32",
    "tf32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "int8": "int8",
}


def product(device: str, precision: str, sides: list[int]) -> Callable[[], object]:
    name = INPUTS[precision]
    if precision == "fp8" and "gfx942" in getattr(
        torch.cuda.get_device_properties(), "gcnArchName", ""
    ):
        name += "uz"
    (m, n, k), scale = sides, 42 if precision == "int8" else 1
    a, b = (
        (scale * torch.randn(shape, device=device)).clamp(-127, 127).to(getattr(torch, name))
        for shape in [(m, k), (n, k) if precision in ("fp8", "int8") else (k, n)]
    )
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    one = torch.ones((), device=device)
    if precision == "int8":
        return lambda: torch._int_mm(a, b.T)
    if precision == "fp8":
        return lambda: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32)
    if precision in ("fp16", "bf16"):
        return lambda: torch.mm(a, b, out_dtype=torch.float32)
    return lambda: torch.mm(a, b)


def tflops(device: str, precision: str, sides: list[int], seconds: float) -> float:
    multiply, wait = product(device, precision, sides), getattr(torch, device).synchronize

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            multiply()
        wait()
        return (time.perf_counter() - start) / count

    run(1)
    return 2e-12 * math.prod(sides) / run(max(1, round(seconds / run(1))))


def main() -> None:
    with open(os.environ.get("ACCELKIT_CHANNEL") or os.dup(0), "w", encoding="utf-8") as file:

        def tell(line: object) -> None:
            print(json.dumps(line), file=file, flush=True)

        order = json.loads(sys.stdin.buffer.readline())
        device = order["device"]
        if getattr(torch, device).is_available():
            tell("ready")
            for precision, size in order["sizes"].items():
                sides = [*map(int, size.split("x") * 3)][:3]
                try:
                    found: object = {"Ok": tflops(device, precision, sides, order["seconds"])}
                except (RuntimeError, TypeError, AttributeError) as error:
                    found = {"Err": str(error).partition("\n")[0][:200]}
                tell({"speed": {"precision": precision, "tflops": found}})
        tell("done")


if __name__ == "__main__":
    main()
