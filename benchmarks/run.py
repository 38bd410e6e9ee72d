"""Every speed figure, as a Markdown table: `python benchmarks/run.py [GROUP]... [--rounds N]`.

Each figure is a ratio of medians. The things compared run in turn, each in a fresh process.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = [sys.executable, str(HERE / "work.py")]
MODELVIZ = [str(Path(sys.executable).with_name("modelviz"))]
SECONDS, CPU, MEMORY = PARTS = range(3)


def once(command, folder, expected=0):
    """Seconds, CPU seconds and peak memory by stage; "whole" is the process from start to end."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        whole = {"whole": [seconds, cpu, usage.ru_maxrss]}
        output.seek(0), errors.seek(0)
        if os.waitstatus_to_exitcode(status) != expected:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()[-2000:]}")
        last = output.read().strip().rpartition("\n")[2]
    return whole | (json.loads(last) if last.startswith("{") else {})


def medians(rounds, *commands):
    with tempfile.TemporaryDirectory() as folder:
        return middles([[once(command, folder) for command in commands] for _ in range(rounds)])


def middles(runs):
    """For each command, the medians over these rounds."""
    return [
        {
            stage: [statistics.median(run[stage][part] for run in column) for part in PARTS]
            for stage in column[0]
        }
        for column in zip(*runs, strict=True)
    ]


def row(work, against, ours, theirs, most=""):
    seconds = f"{ours[SECONDS]:.3g} / {theirs[SECONDS]:.3g}"
    ratios = (f"{ours[part] / theirs[part]:.2f}" for part in PARTS)
    print("|", " | ".join([work, against, seconds, *ratios, str(most)]), "|", flush=True)


def render(rounds):
    for name, title in (("resnet", "ResNet-50"), ("transformer", "12-layer transformer")):
        command = [*MODELVIZ, "render", f"{HERE.parent}/examples/{name}.py:fn"]
        others = [*WORK, "jaxpr", name], [*WORK, "haiku_dot", name]
        ours, floor, haiku = (found["whole"] for found in medians(rounds, command, *others))
        row(f"`render`, {title}", "`make_jaxpr` script", ours, floor, 1.1)
        row(f"`render`, {title}", "`abstract_to_dot`, then `dot`", ours, haiku, 1)


def peers(rounds):
    for name, title in (("gpt2", "GPT-2"), ("bert", "BERT")):
        tools = ("modelviz", "torchview", "torchlens", "bare")
        commands = ([*WORK, "pytorch", tool, name] for tool in tools)
        ours, view, lens, bare = medians(rounds, *commands)
        row(title, "torchview", ours["all"], view["all"], 0.1)
        row(title, "TorchLens", ours["all"], lens["all"], 0.2)
        row(
            f"{title}, only built and run on the meta device", "torchview", bare["all"], view["all"]
        )


def scaling(rounds):
    large, small = medians(rounds, *([*WORK, "scaling", n] for n in ("10000", "1000")))
    for stage in ("capture", "folding", "HTML", "diff"):
        row(f"10,000 blocks, {stage}", "1,000 blocks", large[stage], small[stage], 12)


def pages(rounds):
    """The explorer against the SVG, and the refusal of too large a view; from saved traces."""
    titles = {"dense20": "dense block of 20", "densenet121": "DenseNet-121"}
    titles |= {"unequal": "1,000 unequal blocks", "dense200": "dense block of 200"}
    with tempfile.TemporaryDirectory() as folder:
        once([sys.executable, str(HERE / "wiring.py"), *titles], folder)
        for name, title in titles.items():
            command = [*MODELVIZ, "render", f"{folder}/{name}.json", "--out"]
            outs = ([*command, f"{folder}/net.{suffix}"] for suffix in ("html", "svg"))
            page, svg = (found["whole"] for found in medians(rounds, *outs))
            megabytes = os.path.getsize(f"{folder}/net.html") / 1e6
            row(f"Page of {megabytes:.2f} MB, {title}", "its SVG", page, svg, 3)
        runs = [once([*command, "net.svg", "--ops"], folder, 2)["whole"] for _ in range(rounds)]
        refusal = [*map(statistics.median, zip(*runs, strict=True))]
        row(f"Refusing `--ops`, {title}", "2 s and 300 MB", refusal, [2, 2, 300e6 / 1024], 1)


def size(rounds):
    commands = (
        [*MODELVIZ, "render", f"{WORK[1]}:{name}", "-i", "i64[1,128]"]
        for name in ("llama70b", "gpt2")
    )
    large, small = medians(rounds, *commands)
    row("`render`, Llama-70B", "GPT-2", large["whole"], small["whole"], 1.5)


def startup(rounds):
    ours, click = medians(5 * rounds, [*MODELVIZ, "--help"], [sys.executable, "-c", "import click"])
    row("`modelviz --help`", '`python -c "import click"`', ours["whole"], click["whole"], 2)


def redraw(rounds):
    """From a saved trace, without edits and with."""
    examples = HERE.parent / "examples"
    with tempfile.TemporaryDirectory() as folder:
        trace, model = f"{folder}/net.json", f"{examples}/transformer.py:fn"
        once([*MODELVIZ, "render", model, "--out", trace], folder)
        plain = [*MODELVIZ, "render", trace]
        edited = [*plain, "--edits", str(examples / "figure.toml")]
        *ours, click = medians(5 * rounds, plain, edited, [sys.executable, "-c", "import click"])
    for found, how in zip(ours, ("", ", with edits"), strict=True):
        work = f"A saved 12-layer transformer{how}"
        row(work, '`python -c "import click"`', found["whole"], click["whole"], 5)


def cache(rounds):
    """An `hf:` target in a local folder. Each round starts with an empty cache."""
    config = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}
    command, firsts = [*MODELVIZ, "render", "hf:./gpt2"], []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "gpt2").mkdir()
        Path(folder, "gpt2", "config.json").write_text(json.dumps(config))
        once([*command, "--no-cache", "--out", "net.json"], folder)
        for number in range(rounds):
            os.environ["MODELVIZ_CACHE"] = f"{folder}/cache{number}"
            firsts.append([once(command, folder), once([*command, "--no-cache"], folder)])
        later = command, [*MODELVIZ, "render", "net.json"]
        again, saved = middles([[once(one, folder) for one in later] for _ in range(5 * rounds)])
    first, uncached = middles(firsts)
    row("`hf:` GPT-2, first look", "`--no-cache`", first["whole"], uncached["whole"], 1.1)
    row("`hf:` GPT-2, second look", "its saved trace", again["whole"], saved["whole"], 1.25)


GROUPS = {
    group.__name__: group for group in (render, peers, scaling, pages, size, startup, redraw, cache)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for package in ("modelviz", "cli"):  # pip does this too, unless the install is editable.
        compileall.compile_dir(HERE.parent / package, quiet=1)
    columns = ["Work", "Against", "Seconds", "Time", "CPU time", "Memory", "At most"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for group in options.groups or GROUPS:
        GROUPS[group](options.rounds)
