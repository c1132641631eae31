"""Draws accuracy against time from the result file. It needs matplotlib.

Usage: python -m benchmarks.speed.plot
"""

import matplotlib.pyplot as plt

from benchmarks.shared import record


def main() -> None:
    results = record.read("versus_lightly")
    theirs, ours = results["lightly"], results["keras_ssl"]
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    seconds, knn = [x["seconds"] for x in ours], [100 * x["knn"] for x in ours]
    axes.plot(seconds, knn, "o", label="keras-ssl, default recipe")
    axes.plot(theirs["seconds"], 100 * theirs["knn"], "s", label="lightly, ordinary recipe")
    axes.axhline(100 * theirs["knn"], color="C1", linestyle=":", linewidth=1)
    axes.set(xscale="log", xlabel="Training time", ylabel="CIFAR-10 kNN accuracy (%)")
    axes.set_title("Each point is a whole run on two CPU cores")
    axes.set_xticks([15, 30, 60, 120, 300], ["15 s", "30 s", "1 min", "2 min", "5 min"])
    axes.minorticks_off()
    axes.legend()
    figure.savefig(record.RESULTS / "accuracy_by_time.png", dpi=110)


if __name__ == "__main__":
    main()
