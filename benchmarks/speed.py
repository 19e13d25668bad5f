"""Time miscela beside its peers, and put the results in docs/performance.md.

uv run --group peers python benchmarks/speed.py [SECTION ...]
"""

import argparse
import os
import platform
import re
from pathlib import Path

import page
import speed_answers as answers
import speed_costs as costs
import speed_discriminant as discriminant
import speed_iterations as iterations
import speed_kmeans as kmeans
import speed_lrt
import speed_parts
import speed_peers as peers
import speed_waits as waits
from threadpoolctl import threadpool_info

import miscela


def machine(options):
    from miscela.kernels.strips import REGISTER_BITS

    listing = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(.+?)\s*: (.*)", listing.read_text() if listing.exists() else ""))
    processor = facts.get("model name", platform.processor() or platform.machine())
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    kernels = {blas["architecture"] for blas in threadpool_info() if "architecture" in blas}
    libraries = ["miscela", "numba", "numpy", *options.peers]
    rows = [
        ["Processor", f"{processor}, {os.cpu_count()} cores, {REGISTER_BITS}-bit registers"],
        ["Threads", options.threads],
        ["System", f"{platform.system()}, Python {platform.python_version()}"],
        ["Libraries", ", ".join(f"{name} {peers.version_of(name)}" for name in libraries)],
        ["BLAS kernels", ", ".join(sorted(kernels)) or "not reported"],
        ["Peers skipped", ", ".join(p for p in peers.PEERS if p not in options.peers) or "none"],
    ]
    return page.table(["Measured on", ""], rows)


SECTIONS = {
    "machine": machine,
    "mixtures": iterations.mixtures,
    "kmeans": iterations.kmeans,
    "small": answers.small,
    "defaults": waits.defaults,
    "wide": answers.wide,
    "tables": answers.tables,
    "discriminant": discriminant.fits,
    "kmeans-small": kmeans.small,
    "kmeans-many": kmeans.many,
    "predictions": waits.predictions,
    "command": waits.command_line,
    "lrt": speed_lrt.lrt,
    "parts": speed_parts.parts,
    "scaling": costs.scaling,
    "features": costs.features,
    "memory": costs.memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of rows")
    parser.add_argument("--tables", type=Path, help="a folder of real tables, as for groups.py")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peers", nargs="*", choices=peers.PEERS, default=list(peers.PEERS))
    parser.add_argument(
        "--write",
        action=argparse.BooleanOptionalAction,
        help="update the page; by default, only at full scale",
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if options.write is None:
        options.write = options.scale == 1
    for name in [name for name in options.peers if peers.version_of(name) is None]:
        print(f"Skipping {name}, which is not installed.")
        options.peers.remove(name)
    miscela.warm_up()  # or small fits would be timed in NumPy
    for name in options.sections or SECTIONS:
        if (text := SECTIONS[name](options)) is None:
            continue
        print(f"\n## {name}\n\n{text}", flush=True)
        if options.write:
            page.write(f"speed {name}", text)


if __name__ == "__main__":
    main()
