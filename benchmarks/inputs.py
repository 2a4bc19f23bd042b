"""The input files. Each is generated once, as plain `owner item item` lines."""

import csv
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
SHARED = CHECKOUT.parent / "shared"
WORK_DIRECTORY = CHECKOUT / ".benchmarks"
FACTORY_APPS = " ".join(f"factory{number}" for number in range(20))


def generate_log(kind: str, count: int, seed: int = 2) -> Path:
    """`kind` is `apps` or `pics`. The kernels were tuned on seed 1, so no benchmark uses it."""

    def generate_lines() -> Iterable[str]:
        command = [
            sys.executable,
            SHARED / "tools/make_logs.py",
            kind,
            str(count),
            f"--seed={seed}",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as generator:
            yield from generator.stdout
        if generator.returncode:
            raise SystemExit(f"the benchmark needs {SHARED}")

    return write_cached_log(f"{kind}-{count}-{seed}", generate_lines)


def convert_public_data(name: str) -> Path:
    """Convert a public data set to the only format that the peers' scripts read."""

    def generate_lines() -> Iterable[str]:
        rows = (SHARED / "data" / name).read_text().splitlines()
        sets = defaultdict(list)
        if name == "amazon_video.csv":
            for user, product, *_ in csv.reader(rows[1:]):
                sets[product].append(user)
        elif name == "groceries.csv":
            baskets = ([item.strip().replace(" ", "_") for item in row.split(",")] for row in rows)
            sets.update(enumerate(baskets))
        elif name == "retail_baskets.dat":
            sets.update(enumerate(map(str.split, rows)))
        else:
            for owner, *items in (r.replace(",", " ").split() for r in rows if r[0] != "#"):
                sets[owner] += items
        return (f"{owner} {' '.join(items)}\n" for owner, items in sets.items())

    return write_cached_log(name, generate_lines)


def generate_common_item_log(users: int) -> Path:
    def generate_lines() -> Iterable[str]:
        with generate_log("apps", users).open() as lines:
            yield from (line.replace(" ", " everybody ", 1) for line in lines)

    return write_cached_log(f"one-app-{users}", generate_lines)


def generate_near_duplicate_log(users: int, own_apps: int) -> Path:
    def format_line(user: int) -> str:
        return f"u{user} {FACTORY_APPS} {' '.join(f'{user}.{n}' for n in range(own_apps))}\n"

    return write_cached_log(f"factory-{users}-{own_apps}", lambda: map(format_line, range(users)))


def generate_hub_log(links: int) -> Path:
    return write_cached_log(
        f"hub-{links}", lambda: ["hub", *(f" pic_{n:07d}" for n in range(links)), "\n"]
    )


def write_cached_log(name: str, generate_lines: Callable[[], Iterable[str]]) -> Path:
    path = WORK_DIRECTORY / "logs" / f"{name}.log"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".tmp").open("w") as file:
            file.writelines(generate_lines())
        path.with_suffix(".tmp").rename(path)
    return path
