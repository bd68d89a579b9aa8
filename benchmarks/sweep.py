"""Every method and command against its fastest peer, on a fixed grid: `python benchmarks/sweep.py [WORD ...]`.

It takes turns and medians as `run.py` does. Its processes are forked with the libraries loaded, so it shows no memory.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile

import run
from sweep_cases import unlike

LIBRARIES = ["run", "sklearn.neighbors", "sklearn.cluster", "sklearn.svm", "sklearnex.neighbors", "sklearnex.cluster"]
LIBRARIES += ["sklearnex.svm", "nearfield.outliers.detector", "nearfield.rbf.network"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    os.environ |= {"NEARFIELD_SCRATCH": scratch.name, "PYTHONWARNINGS": "ignore"}
    multiprocessing.set_forkserver_preload(LIBRARIES)
    print("| Work | ms | Fastest peer | ms | Ratio | Answers |\n" + "|---" * 6 + "|")
    ratios, losses = [], 0
    for number, case in enumerate(run.CASES["sweep"]):
        if options.only and not any(word in case.name for word in options.only):
            continue
        ours, *peers = run.contest("sweep", number, options.rounds, "forkserver")
        timed = [peer for peer in peers if not peer.problem]
        if ours.problem or not timed:
            print(f"| {case.name} | skipped: {ours.problem or peers[0].problem} |", flush=True)
            continue
        best = min(timed, key=lambda peer: peer.seconds)
        ratios.append(best.seconds / ours.seconds)
        losses += ours.seconds > best.seconds + 0.001
        verdict = "agree" if any(case.agree(ours.answer, peer.answer) for peer in timed) else "differ"
        verdict = "-" if case.agree in (unlike, tuple.__eq__, int.__eq__) else verdict  # Those check only a size.
        times = f"{1000 * ours.seconds:.2f} | {best.name} | {1000 * best.seconds:.2f}"
        print(f"| {case.name} | {times} | {ratios[-1]:.2f} | {verdict} |", flush=True)
    print(f"\n{len(ratios)} cases, geometric mean {statistics.geometric_mean(ratios):.2f}, {losses} over 1 ms slower.")


if __name__ == "__main__":
    main()
