"""Draws docs/images/benchmarks.png from the suite `headline`.

It runs in the peers' environment.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

OUR_COLOUR, PEER_COLOUR = "#1f6feb", "#9aa4b2"
results, image = map(Path, sys.argv[1:])
rows = json.loads((results / "headline.json").read_text())

figure, axes = plt.subplots(len(rows), 1, figsize=(8, 0.95 * len(rows)), layout="constrained")
for axis, row in zip(axes, rows, strict=True):
    title, times = (
        row["work"],
        {"incommon": row["incommon"], row["peer"].split()[0]: row["peer's time"]},
    )
    seconds = [float(time.split()[-2]) for time in times.values()]
    bars = axis.barh(list(times), seconds, 0.7, color=[OUR_COLOUR, PEER_COLOUR])
    axis.bar_label(bars, times.values(), padding=4)
    axis.set(xlim=(0, 1.2 * max(seconds)), ylim=(1.6, -0.6), xticks=[])
    axis.set_title(title, loc="left", fontsize=11, fontweight="bold")
    axis.spines[["top", "right", "bottom"]].set_visible(False)
    axis.tick_params(length=0)
figure.savefig(image, dpi=110)
