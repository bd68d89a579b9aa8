"""Times nearfield against its peers: `python benchmarks/run.py [FEATURE or part of a row's name ...]`.

Each contestant has its own process. After a warm-up call they take turns, and the median time counts.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

# Before NumPy loads. A preset kernel slows the peers, and the OpenBLAS inside faiss does not know newer CPUs.
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ.pop("OPENBLAS_CORETYPE", None)
if Path("/proc/cpuinfo").exists() and "avx512f" in Path("/proc/cpuinfo").read_text():
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
if os.environ.get("AVX2_ONLY"):  # As on a CPU without AVX-512.
    os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma", OPENBLAS_CORETYPE="Haswell")
    os.environ.update(FAISS_OPT_LEVEL="AVX2", FAISS_SIMD_LEVEL="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2")
    os.environ.update(NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR")

import cluster_cases
import decision_cases
import forecast_cases
import rbf_cases
import recommend_cases
import search_cases
import sweep_cases
import table_cases
from case import THREADS

MODULES = search_cases, cluster_cases, rbf_cases, recommend_cases, forecast_cases, decision_cases, table_cases
FEATURES = {feature: cases for module in MODULES for feature, cases in module.FEATURES.items()}
CASES = FEATURES | {"sweep": sweep_cases.CASES}
PATIENCE = 3  # A peer this many times slower than the fastest peer is not timed again.


def peak_megabytes():
    """Of this process, or of a command that it ran."""
    status = Path("/proc/self/status")
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if not status.exists():
        return max(children, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 1e6
    return max(children, int(status.read_text().split("VmHWM:")[1].split()[0])) * 1024 / 1e6


def serve(feature, number, name, pipe):
    case = CASES[feature][number]
    try:
        arguments = case.load()
        pipe.send(None)
        while True:
            pipe.recv()
            start = time.perf_counter()
            for _ in range(case.repeats):
                answer = case.contestants[name](*arguments)
            seconds = (time.perf_counter() - start) / case.repeats
            pipe.send((seconds, peak_megabytes(), answer() if callable(answer) else answer))
            del answer
    except (ImportError, FileNotFoundError, ValueError) as problem:  # Something is missing, or refuses this input.
        pipe.send(str(problem))


class Contestant:
    def __init__(self, feature, number, name, start_method):
        context = multiprocessing.get_context(start_method)
        self.name, self.times, self.peak, self.answer = name, [], 0.0, None
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(feature, number, name, theirs))
        self._process.start()
        theirs.close()
        self.problem = self._pipe.recv()

    def take_turn(self, limit=None):
        time.sleep(0.1)  # Lets the last contestant's spinning threads fall asleep.
        self._pipe.send("go")
        reply = self._pipe.recv() if self._pipe.poll(limit) else f"over {limit:.0f} s"
        if isinstance(reply, str):
            self.problem = reply
            self.stop()
        else:
            seconds, self.peak, self.answer = reply
            self.times.append(seconds)

    @property
    def seconds(self):
        return statistics.median(self.times[1:] or self.times)

    def stop(self):
        self._process.kill()


def contest(feature, number, rounds, start_method="spawn"):
    """nearfield first, and then the peers."""
    case, field = CASES[feature][number], []
    try:
        for name in case.contestants:
            field.append(Contestant(feature, number, name, start_method))
            peers = [peer.seconds * case.repeats for peer in field[1:] if peer.times]
            if not field[-1].problem:
                field[-1].take_turn(4 + PATIENCE * min(peers) if peers else None)
        running = [contestant for contestant in field if not contestant.problem]
        for _ in range(rounds):
            for contestant in running:
                contestant.take_turn()
            best = min((peer.seconds for peer in running[1:]), default=0)
            running = running[:1] + [peer for peer in running[1:] if peer.seconds < PATIENCE * best]
    finally:
        for contestant in field:
            contestant.stop()
    return field


def report(case, ours, peers):
    """Print one row, and return whether some peer agrees with nearfield. A few peers are not exact."""
    if ours.problem:
        print(f"| {case.name} | skipped: {ours.problem} |", flush=True)
        return True
    timed = sorted((peer for peer in peers if not peer.problem), key=lambda peer: peer.seconds)
    differing = [peer.name for peer in timed if not case.agree(ours.answer, peer.answer)]
    cells = [case.name, f"{ours.seconds:.3g}", f"{ours.peak:.0f}"]
    if timed:
        best = timed[0]
        cells += [best.name, f"{best.seconds:.3g}", f"{best.peak:.0f}", f"{best.seconds / ours.seconds:.1f}"]
        cells.append(f"differ: {', '.join(differing)}" if differing else "agree")
        others = [f"{peer.name} {peer.seconds:.3g}" for peer in timed[1:]]
        cells.append(", ".join(others + [f"{peer.name}: {peer.problem}" for peer in peers if peer.problem]))
    print("|", " | ".join(cells), "|", flush=True)
    return not differing or len(differing) < len(timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"features ({', '.join(FEATURES)}) or parts of row names")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    os.environ["NEARFIELD_SCRATCH"] = scratch.name
    chosen = [
        (feature, number, case)
        for feature, cases in FEATURES.items()
        for number, case in enumerate(cases)
        if not options.only
        or any(word == feature or (word not in FEATURES and word in case.name) for word in options.only)
    ]
    if not chosen:
        parser.error(f"nothing matches {' '.join(options.only)}")
    print(f"{THREADS} threads. Seconds are medians; MB is the peak of the whole process.\n")
    print("| Work | Seconds | MB | Fastest peer | Seconds | MB | Ratio | Answers | Other peers |\n" + "|---" * 9 + "|")
    agreed = []
    for feature, number, case in chosen:
        ours, *peers = contest(feature, number, options.rounds)
        agreed.append(report(case, ours, peers))
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
