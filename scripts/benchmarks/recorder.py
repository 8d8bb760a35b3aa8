"""What the flight recorder costs: small requests with it on against off, in many short trials side by side."""

import json
from collections.abc import Iterator, Sequence

from . import machine
from .results import Results, Sample
from .rig import Rig
from .text import figure, grid

SETTING = "broker.skidway.flight.recorder"
# In percent of the rate.
TARGET = 2
# The recorder does some of its work once a second, so a window has one of each.
WARMUP, WINDOW = 0.25, 1

METHOD = f"""\
The workload `small`, with `skidway.flight.recorder` off and on in turn. Each trial has a new broker, {WARMUP} s of
warm-up and a window of {WINDOW} s, and every other pair is in the other order. `skidway compare` gives the change
within the pairs and its noise, as a 95% confidence interval. The target is met or missed only if that whole interval is
on one side of it. CPU is that of the core's thread."""


def measure(rig: Rig, overrides: Sequence[str], pairs: int) -> Iterator[tuple[str, Sample]]:
    run = rig.directory / "recorder.json"
    machine.settle(rig.directory)
    arguments = f"small --warmup {WARMUP}s --duration {WINDOW}s --no-check --sweep {SETTING}=false,true"
    arguments += f" --repeat {pairs}" + "".join(f" --override {setting}" for setting in overrides)
    rig.bench(None, arguments, append_to=run)
    for trial in json.loads(run.read_text())["trials"]:
        outcome = trial["outcome"]
        sample = {"batches_per_second": outcome["produced"]["batches_per_second"]}
        sample |= {"generator_was_limit": 1} if outcome["generator"]["limit"] else {}
        yield "on" if trial["settings"][SETTING] == "true" else "off", sample
    for found in json.loads(machine.output_of(rig.binary, "compare", run, "--json"))["differences"]:
        if found["figure"] in ("produced", "broker_cpu"):
            low, high = found["interval"]
            change = {"percent": found["percent"], "low": low, "high": high}
            yield found["figure"], {"off": found["baseline"], "on": found["candidate"], **change}


def verdict(change: Sample) -> str:
    if change["low"] > -TARGET:
        return "met"
    return "**MISSED**" if change["high"] <= -TARGET else "**too noisy to tell**"


def table(results: Results) -> str:
    samples, cells = results.rows["recorder"]["samples"], []
    for name, title in (("produced", "Requests a second"), ("broker_cpu", "CPU µs for a request")):
        for change in samples.get(name, ()):
            noise = f"{change['low']:+.1f}% to {change['high']:+.1f}%"
            result = [f"above -{TARGET}%", verdict(change)] if name == "produced" else ["", ""]
            cells.append(
                [title, figure(change["off"]), figure(change["on"]), f"{change['percent']:+.1f}%", noise, *result]
            )
    trials = samples.get("off", []) + samples.get("on", [])
    limited = sum("generator_was_limit" in trial for trial in trials)
    words = f"{len(trials) // 2} pairs of trials. The generator was the limit in {limited} of the {len(trials)} trials."
    return grid(["What", "Off", "On", "Change", "With noise", "Target", "Result"], cells) + f"\n\n{words}"
