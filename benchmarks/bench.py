"""Measures us beside upstream FlyDSL and Triton, turn by turn, and prints medians and ratios. Linux only."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import report

from flydsl.runtime import native
from flydsl.runtime.profile import LaunchProfile

HERE = Path(__file__).resolve().parent
PEER = Path(os.environ.get("FLYDSL_PEER_PYTHON") or HERE.parent / ".pixi/envs/peer/bin/python")
ARCHS = ("gfx942", "gfx1201")
SOURCES = ("add", "swiglu", "transpose", "row_sum", "softmax", "layer_norm", "gemm", "attention")
IN_TRITON = ("sources.add", "sources.softmax", "sources.gemm")
# The parts that are programs of their own.
SCRIPTS = {"tracing": "tracing", "kernels": "estimates", "counts": "kernels", "emulator": "emulator"}
PARTS = ("compile", "start", "call", "library", "code", *SCRIPTS)
NO_CACHE = {"COMPILE_ONLY": "1", "FLYDSL_RUNTIME_ENABLE_CACHE": "0"}


class Side:
    """A process that has imported torch, and forks for each measurement."""

    def __init__(self, name, python, scratch, **variables):
        self.name, self.scratch = name, scratch
        kept = {
            key: value for key, value in os.environ.items() if not key.startswith(("FLYDSL_", "PYTHON", "COMPILE_"))
        }
        # Both sides may cache their bytecode, as an installed package has it.
        variables |= {"PYTHONPYCACHEPREFIX": str(HERE.parent / "build" / "bench-bytecode"), "OMP_NUM_THREADS": "1"}
        variables["LD_LIBRARY_PATH"] = str(scratch)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([python, HERE / "measure.py"], env=kept | variables, encoding="utf-8", **pipes)

    def ask(self, measure, case, **variables):
        source, arch, path = case
        environment = {"ARCH": arch, "FLYDSL_GPU_ARCH": arch} | {key: str(value) for key, value in variables.items()}
        request = {"side": self.name, "measure": measure, "source": source, "path": path, "environment": environment}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or '{"error": "it has ended"}')
        if "error" in answer:
            sys.exit(f"error: {measure} of {source} for {arch} failed on the side {self.name}:\n{answer['error']}")
        return answer

    def close(self):
        self.process.communicate()


def build_idle_driver(folder, archs):
    """One library for each architecture, under the names and the symbol version that upstream links to."""
    versions, built = folder / "versions.map", folder / "libamdhip64.so.7"
    versions.write_text("hip_4.2 { global: hip*; standIn*; local: *; };", encoding="ascii")
    compiler = os.environ.get("CXX") or shutil.which("x86_64-conda-linux-gnu-g++") or "c++"
    flags = ["-O2", "-shared", "-fPIC", f"-Wl,--version-script={versions}", f"-Wl,-soname,{built.name}"]
    subprocess.run([compiler, *flags, HERE / "idle_hip.cpp", "-o", built], check=True)
    (folder / "libamdhip64.so").symlink_to(built)
    image, mark = built.read_bytes(), b"70100000 0 "
    for arch in archs:
        (folder / arch).mkdir()
        old = mark + b"gfx942\0\0"
        (folder / arch / built.name).write_bytes(image.replace(old, (mark + arch.encode()).ljust(len(old), b"\0")))


def driver(side, case):
    folder = side.scratch / case[1] if side.name == "ours" else side.scratch
    return {"FLYDSL_HIP_LIBRARY": folder / "libamdhip64.so.7"}


def measure_compile(side, case):
    return {name: side.ask(name, case, **NO_CACHE) for name in ("compile_first", "compile_later")}


def measure_start(side, case):
    with tempfile.TemporaryDirectory(dir=side.scratch) as cache:
        settings = {"FLYDSL_RUNTIME_CACHE_DIR": cache, **driver(side, case)}
        return {name: side.ask("first_result", case, **settings) for name in ("start_empty", "start_warm")}


def measure_call(side, case):
    return {"call": side.ask("calls", case, FLYDSL_RUNTIME_CACHE_DIR=side.scratch / side.name, **driver(side, case))}


def measure_code(side, case):
    settings = {
        "FLYDSL_RUNTIME_ENABLE_CACHE": 0,
        "EMULATOR": native.installed_library("emulator"),
        **driver(side, case),
    }
    launch = LaunchProfile(**side.ask("executed.count", case, **settings))
    figures = {"spills": launch.spills, "occupancy": launch.occupancy, "vgprs": launch.vgprs}
    return {"code": {"instructions": sum(launch.instructions.values()), **figures}}


def measure_triton(side, case):
    with tempfile.TemporaryDirectory(dir=side.scratch) as cache:
        return {"compile_first": side.ask("triton_compile", case, TRITON_CACHE_DIR=cache, TRITON_DEFAULT_FP_FUSION=1)}


def collect(options, cases, scratch):
    """Medians, as {measure: {case: {side: {figure: value}}}}."""
    samples = {}

    def take(measure, side, case, name=None):
        for key, figures in measure(side, case).items():
            label = f"{case[0].rpartition('.')[2]} {case[1]}"
            samples.setdefault(key, {}).setdefault(label, {}).setdefault(name or side.name, []).append(figures)

    peer_variables = {"ROCM_PATH": str(PEER.parents[1] / "rocm"), "PYTHONPATH": str(HERE.parent / "envs" / "peer")}
    with (
        contextlib.closing(Side("ours", sys.executable, scratch)) as ours,
        contextlib.closing(Side("upstream", PEER, scratch, **peer_variables)) as upstream,
    ):
        for case in cases if "code" in options.parts else ():  # counts are the same in each run
            for side in (ours, upstream):
                take(measure_code, side, case)
        timed = {"compile", "start", "call"} & set(options.parts)
        for side in (ours, upstream) if timed else ():  # fills the caches of bytecode and of files
            for case in {case[0]: case for case in cases}.values():
                side.ask("compile_first", case, **NO_CACHE)
        for run in range(options.runs if timed else 0):
            print(f"run {run + 1} of {options.runs}", file=sys.stderr)
            sides = (upstream, ours) if run % 2 else (ours, upstream)
            for case in cases:
                for part, measure in (("compile", measure_compile), ("start", measure_start)):
                    for side in sides if part in options.parts else ():
                        take(measure, side, case)
                if "compile" in options.parts and case[0] in IN_TRITON:
                    take(measure_triton, upstream, case, "triton")
            for side in sides if "call" in options.parts else ():
                take(measure_call, side, ("sources.add", ARCHS[0], []))
        for _ in range(options.runs if "library" in options.parts else 0):
            case = ("library", ARCHS[0], [])
            rows = ours.ask("library_calls", case, FLYDSL_RUNTIME_CACHE_DIR=scratch / ours.name, **driver(ours, case))
            for label, figures in rows.items():
                samples.setdefault("library", {}).setdefault(label, {}).setdefault(ours.name, []).append(figures)
    return {
        key: {label: {side: medians(runs) for side, runs in sides.items()} for label, sides in labels.items()}
        for key, labels in samples.items()
    }


def medians(runs):
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def parse_cases(options):
    cases = []
    for word in options.sources or SOURCES:
        name, _, arch = word.partition(":")
        file = Path(name).resolve()
        source, path = (file.stem, [str(file.parent)]) if file.suffix == ".py" else (f"sources.{name}", [])
        cases += [(source, each, path) for each in ([arch] if arch else ARCHS)]
    return cases


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", nargs="*", help="names in benchmarks/sources, or files like those; NAME:ARCH for one"
    )
    parser.add_argument("--parts", type=lambda text: text.split(","), default=PARTS, help=f"of {','.join(PARTS)}")
    parser.add_argument("--runs", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    if not PEER.is_file():
        parser.error("upstream is not installed. Run `pixi install -e peer`, or set FLYDSL_PEER_PYTHON.")
    with tempfile.TemporaryDirectory() as scratch:
        cases = parse_cases(options)
        build_idle_driver(Path(scratch), {ARCHS[0], *(arch for _, arch, _ in cases)})
        results = collect(options, cases, Path(scratch))
    summary = report.summarise(results)
    if not options.json and results:
        print(report.text(results, summary), end="\n\n", flush=True)
    failed = []
    for part in SCRIPTS:
        if part not in options.parts or options.sources:
            continue
        command = [sys.executable, HERE / f"{SCRIPTS[part]}.py", *["--json"] * options.json]
        done = subprocess.run(command, stdout=subprocess.PIPE if options.json else None, check=False)
        results[part] = json.loads(done.stdout or "null") if options.json else None
        failed += [part] * bool(done.returncode)
    if options.json:
        print(json.dumps({"summary": summary, **results}, indent=2))
    if failed:
        sys.exit(f"error: these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
