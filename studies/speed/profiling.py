"""A sampling profiler of processor time, with negligible overhead.

    python profiling.py SCRIPT ...    or    python profiling.py -m MODULE ...

The tree holds this package's functions. Its leaves are the libraries that they call or import.
"""

import re
import runpy
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

HEADING = "Profile\n"
_DISPLAY_THRESHOLD = 0.03  # Calls with a smaller fraction of the time are omitted.
_SCRIPT = re.compile("__main__|pde_dci_user")
Stack = tuple[str, ...]


def _describe_stack(frame: FrameType | None) -> Stack:
    frames = []
    while frame:
        frames.append((frame.f_globals.get("__name__", ""), frame.f_code.co_qualname))
        frame = frame.f_back
    frames.reverse()
    imported_modules = [
        m.split(".") for m, name in frames if name == "<module>" and not _SCRIPT.match(m)
    ]
    if imported_modules:
        third_party = [
            m for m in imported_modules if m[0] != "pde_dci" and m[0] not in sys.stdlib_module_names
        ]
        first = (third_party or [["pde_dci and the standard library"]])[0]
        return "imports", ".".join(first[: 1 + (first[0] == "scipy")])
    for module, name in frames:
        if module.startswith("numba") and name.endswith("_compile_for_args"):
            return ("Numba compiles, or loads its cache",)
    package_indices = [i for i, (module, _) in enumerate(frames) if module.startswith("pde_dci.")]
    calls = [
        f"{m.removeprefix('pde_dci.')}.{name}" for m, name in (frames[i] for i in package_indices)
    ]
    library_frames = frames[package_indices[-1] + 1 :] if package_indices else frames[-1:]
    named_calls = [call for call in calls if "<" not in call and not call.startswith("parallel.")]
    return *named_calls, *(
        f"[{module.split('.')[0]} {name}]" for module, name in library_frames[:1]
    )


def profile_function(function: Callable[[], object], min_seconds: float = 0) -> str:
    """Call `function` for at least `min_seconds`, and return its call tree with time fractions."""
    seconds: dict[Stack, float] = defaultdict(float)
    start_time = last_sample_time = time.process_time()

    def record_sample(signal_number: int, frame: FrameType | None) -> None:
        nonlocal last_sample_time
        now, stack = time.process_time(), _describe_stack(frame)
        # A signal waits for compiled code to return, so samples differ in weight.
        for depth in range(len(stack) + 1):
            seconds[stack[:depth]] += now - last_sample_time
        last_sample_time = now

    signal.signal(signal.SIGPROF, record_sample)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    call_count = 0
    while not call_count or time.process_time() - start_time < min_seconds:
        function()
        call_count += 1
    signal.setitimer(signal.ITIMER_PROF, 0)

    def format_tree(stack: Stack, indent: str) -> list[str]:
        children = [
            s
            for s in seconds
            if s and s[:-1] == stack and seconds[s] >= _DISPLAY_THRESHOLD * seconds[()]
        ]
        if (
            len(children) == 1
            and seconds[children[0]] > 0.95 * seconds[stack]
            and format_tree(children[0], "")
        ):
            return format_tree(children[0], indent)  # Omit a call that only delegates.
        lines = []
        for child in sorted(children, key=seconds.__getitem__, reverse=True):
            lines.append(f"{seconds[child] / seconds[()]:4.0%} {indent}{child[-1]}")
            lines += format_tree(child, indent + "  ")
        return lines

    return "\n".join(
        [f"{(time.process_time() - start_time) / call_count:.3g} s", *format_tree((), "")]
    )


def _run_program() -> None:
    as_module = sys.argv[1] == "-m"
    del sys.argv[: 1 + as_module]
    with suppress(SystemExit):
        (runpy.run_module if as_module else runpy.run_path)(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    print(HEADING + profile_function(_run_program))
