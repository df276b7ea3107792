#!/usr/bin/env python3
"""Writes packaging/layout.ld, which puts together the code that a start and a few turns run. It needs Valgrind.

Linux maps at least 64 KB of a program around each page that it runs. Left as the linker orders it, that code is
spread over nearly all of the binary, and so all of it counts as the server's memory.
"""

import bisect
import itertools
import os
import re
import shlex
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# A pattern may take in this much code that did not run. It keeps the list short, and true for longer.
SPARE_BYTES = 2000
SPARE_SHARE = 0.3


def plain(symbol: str) -> str:
    """Without the hash, which changes from build to build."""
    return re.sub(r"17h[0-9a-f]{16}E.*|\.(llvm|part|isra|constprop|cold)\b.*|'\d+$", "", symbol)


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def sizes(binary: Path) -> Counter[str]:
    found: Counter[str] = Counter()
    for fields in map(str.split, output("nm", "--print-size", binary).splitlines()):
        if len(fields) == 4 and fields[2] in "tT":
            found[plain(fields[3])] += int(fields[1], 16)
    return found


def functions_run(binary: Path, part: str) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        wrapper, trace = Path(folder, "appliance"), Path(folder, "trace")
        valgrind = ["valgrind", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={trace}", str(binary)]
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(valgrind)} "$@"\n')
        wrapper.chmod(0o700)
        bench = ["cargo", "test", "--locked", "--bench", "interfaces", "--", part]
        subprocess.run(bench, cwd=ROOT, check=True, env=os.environ | {"APPLIANCE": str(wrapper)})
        return {plain(name) for name in re.findall(r"^c?fn=\(\d+\) (\S+)", trace.read_text(), re.MULTILINE)}


def patterns(size_of: Counter[str], run: set[str]) -> Iterator[str]:
    """For each name that ran, its shortest start that takes in little else."""
    names = sorted(size_of)
    used = [0, *itertools.accumulate(size_of[name] * (name in run) for name in names)]
    spare = [0, *itertools.accumulate(size_of[name] * (name not in run) for name in names)]

    def is_tight(start: str) -> bool:
        first, last = bisect.bisect_left(names, start), bisect.bisect_left(names, start + "\x7f")
        return spare[last] - spare[first] <= max(SPARE_BYTES, SPARE_SHARE * (used[last] - used[first]))

    for name in run & size_of.keys():
        starts = (name[: part.end()] for part in re.finditer(r"[A-Z]?[a-z]{2,}", name))
        yield next((start + "*" for start in starts if is_tight(start)), name + ("17h*" if name[:3] == "_ZN" else ""))


def write(binary: Path) -> None:
    size_of = sizes(binary)
    # The first pattern that fits a function places it, so a server at rest has the front to itself.
    tiers = [sorted(patterns(size_of, functions_run(binary, part))) for part in ("rest", "brief")]
    lines = [f"    *(.text.{each} .text.unlikely.{each})" for each in dict.fromkeys(itertools.chain(*tiers))]
    head = "/* Written by benches/layout.py, which says why. A name that is no longer there does no harm. */"
    script = [head, "SECTIONS {", "  .text.usual : {", *lines, "  }", "} INSERT BEFORE .text;", ""]
    (ROOT / "packaging/layout.ld").write_text("\n".join(script))


if __name__ == "__main__":
    write(ROOT / output("packaging/build-static", "-C", "strip=none").strip())
