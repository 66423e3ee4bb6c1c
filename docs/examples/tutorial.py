"""The tutorial's steps, on a simulated record or on a file of your own."""

import argparse
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np

import koopspace as ks
from koopspace import monitor, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a .npy array, or a CSV file under one row of names")
parser.add_argument("--dt", type=float, help="seconds between rows, if no column tells the time")
parser.add_argument("--columns", nargs="+", help="the channels: names, or numbers from 0 in .npy")
parser.add_argument("--dates", metavar="COLUMN", help="a column of ISO 8601 dates")
parser.add_argument("--clock", metavar="COLUMN", help="a column of times, in --unit")
parser.add_argument("--unit", default="s", choices=["D", "h", "m", "s", "ms", "us", "ns"])
parser.add_argument("--sep", default=",", help="the character between fields")
parser.add_argument("--decimal", default=".", help="the decimal mark")
options = parser.parse_args()

dt = options.dt
if options.file is None:
    dt, shaken = 0.02, {"decay_rates": [0.2, 0.4], "channels": 2, "diffusion": 1.0}
    states = [ks.datasets.Oscillators([2.0, hertz], **shaken) for hertz in (5.0, 4.6)]
    x = np.vstack([state.sample(300, dt=dt, noise=0.5, rng=k) for k, state in enumerate(states)])
else:
    import pandas as pd

    # The frame goes in whole, so that koopspace finds its clock, its names and its gaps.
    if options.file.endswith(".npy"):
        x = pd.DataFrame(np.load(options.file)).rename(columns=str)
    else:
        layout = {"skip_blank_lines": False, "skipinitialspace": True, "index_col": False}
        x = pd.read_csv(options.file, sep=options.sep, decimal=options.decimal, **layout)
    if unknown := {*(options.columns or ()), options.dates, options.clock} - {*x.columns, None}:
        parser.error(f"the file has no column {sorted(unknown)}, only {list(x.columns)}")
    if options.dates:
        x.index = pd.to_datetime(x.pop(options.dates), format="ISO8601", utc=True)
    if options.clock:
        x.index = pd.to_timedelta(x.pop(options.clock), options.unit)
    x = x.filter(options.columns) if options.columns else x
try:
    print(ks.Recording(x, dt), end="\n\n")
except ks.KoopspaceError as error:
    parser.error(f"{error}. Here, that is what --dt, --columns and --clock are for")

changes = monitor.change_points(x, dt=dt)
print(changes, end="\n\n")
# A record that does not change is cut in two, which shows how much its fits scatter.
edges = [0, *(changes.indices if len(changes) else [len(x) // 2]), len(x)]
parts = [x[start:stop] for start, stop in pairwise(edges)]

fit = ks.ReducedRank.from_data(parts, dt=dt)
print(fit.fit(parts[0], dt=dt), end="\n\n")

systems = ks.fit_many(fit, parts, dt=dt)
metric = ks.SGOT.from_data(systems)
plan = metric.transport(systems[0], systems[1])
floor = ks.noise_floor(fit, parts[0], metric=metric, dt=dt)
verdict = "differ" if floor.is_significant(plan.distance) else "do not differ significantly"
which = "The first two parts" if len(changes) else "The two halves"
print(plan, f"Noise alone gives about {floor.value:.2g}. {which} {verdict}.\n", sep="\n")

mean = ks.barycenter(systems).operator
print(mean.spectrum())

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
plot.tracks(monitor.track(x, dt=dt), ax=left)
left.vlines(changes.times, *left.get_ylim(), color="0.3", linestyles="dashed")
plot.atoms([*systems[:2], mean], labels=["first part", "second part", "mean"], ax=right)
figure.savefig("tutorial.png", dpi=90)
