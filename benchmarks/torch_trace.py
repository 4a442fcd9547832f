"""Makes up a trace of any size, laid out as torch's profiler writes a GPU's training steps."""

from pathlib import Path

OPERATORS_IN_A_STEP = 500
KERNEL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{0}<c10::BFloat16>, "
    "std::array<char*, 3ul> >(int, at::native::Functor{0}<c10::BFloat16>, std::array<char*, 3ul>)"
)


def complete(category: str, name: str, place: str, start: float, length: float, args: str) -> str:
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", {place},\n'
        f'    "ts": {start:.3f}, "dur": {length:.3f},\n'
        f'    "args": {{\n      {args}\n    }}\n  }},\n'
    )


def flow(phase: str, number: int, place: str, start: float) -> str:
    return (
        f'  {{\n    "ph": "{phase}", "id": {number}, {place}, "ts": {start:.3f},\n'
        '    "cat": "ac2g", "name": "ac2g"\n  },\n'
    )


def operator(number: int) -> str:
    """Three nested operators, of which the innermost launches a kernel."""
    host, device, start = '"pid": 41234, "tid": 41234', '"pid": 0, "tid": 7', 4.2e12 + 40 * number
    own, events = f'"External id": {number}', []
    if number % OPERATORS_IN_A_STEP == 0:
        name = f"ProfilerStep#{number // OPERATORS_IN_A_STEP}"
        events.append(complete("user_annotation", name, host, start, 40 * OPERATORS_IN_A_STEP, own))
    for depth in range(3):
        args = f'{own},"Record function id": 0, "Sequence number": {number}, "Ev Idx": {number}'
        name = f"aten::operator_{(number + depth) % 90}"
        events.append(complete("cpu_op", name, host, start + depth, 30 - 4 * depth, args))
    launch = f'{own}, "cbid": 211, "correlation": {number + 1}'
    kernel = (
        f'{own}, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {number + 1}, '
        '"registers per thread": 32, "shared memory": 0, "blocks per SM": 62.060608, '
        '"warps per SM": '
        '248.242432, "grid": [8192, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 100'
    )
    name = KERNEL.format(number % 200)
    return "".join(events) + (
        complete("kernel", name, device, start + 20, 10 + number % 17, kernel)
        + flow("f", number, device, start + 20)
        + complete("cuda_runtime", "cudaLaunchKernel", host, start + 5, 6, launch)
        + flow("s", number, host, start + 5)
    )


def write_trace(path: Path, size: int) -> None:
    with path.open("w") as file:
        size -= file.write('{\n  "schemaVersion": 1,\n  "traceEvents": [\n')
        number = 0
        while size > 0:
            size, number = size - file.write(operator(number)), number + 1
        file.write('  {"name": "Record Window End", "ph": "i", "s": "g", "ts": 0}\n  ]\n}\n')
