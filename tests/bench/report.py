"""Checks that both sides did the same job, and prints how their times compare."""

import math
from collections.abc import Iterator, Sequence
from statistics import geometric_mean, median
from typing import Any

from bench.peers import Timing

Results = dict[str, Any]  # One table's timings, by the name of their series.

# Each is a title, the slower series, the faster one, and the counts on which they must agree.
_PLAN_COUNTS = ("partitions", "data_bytes")
_COMPARISONS = [
    ("Plan through gRPC", "cassandra_plan", "served_plan", _PLAN_COUNTS),
    ("First plan, empty cache", "cassandra_plan", "first_plan", _PLAN_COUNTS),
    ("Plan in process, two threads", "plan_1_thread", "plan_2_threads", _PLAN_COUNTS),
    ("Full scan, one thread", "cassandra_scan", "full_scan", ("rows",)),
    ("Full scan, two threads", "full_scan", "full_scan_2_threads", ("rows",)),
    ("Filtered scan, one thread", "unpruned_scan", "filtered_scan", ("rows",)),
    ("Parquet export, one core", "cqlite_export", "parquet_export", ("rows",)),
]


def seconds(timing: Timing) -> float:
    return float(median(timing["runs"]))


def disagreements(results: Results) -> Iterator[str]:
    for title, slow, fast, counts in _COMPARISONS:
        for n, pair in enumerate(zip(results.get(slow, []), results.get(fast, []), strict=False)):
            for count in counts:
                theirs, ours = (timing[count] for timing in pair)
                if theirs != ours:
                    yield f"{title}, filter {n}: {count} {theirs} in {slow}, {ours} in {fast}"


def print_table(name: str, results: Results) -> None:
    for title, slow, fast, _ in _COMPARISONS:
        if slow not in results or fast not in results:
            continue
        print(f"\n{name}: {title}\n{slow + ' ms':>20}{fast + ' ms':>24}{'ratio':>9}")
        pairs = list(zip(results[slow], results[fast], strict=True))
        ratios = [seconds(a) / seconds(b) for a, b in pairs]
        for n, (a, b) in enumerate(pairs):
            label = f"rows: {a.get('rows')} and {b.get('rows')}"
            if len(pairs) > 1:
                label = f"{results['shares'][n]:8.3%}  {results['filters'][n]}"
            print(f"{seconds(a) * 1e3:20.2f}{seconds(b) * 1e3:24.2f}{ratios[n]:9.2f}  {label}")
        if len(pairs) > 1:
            print(f"{'geometric mean':>44}{geometric_mean(ratios):9.2f}  (least {min(ratios):.2f})")


def print_features(name: str, timings: dict[str, Timing]) -> None:
    print(f"\n{name}: features, on one thread")
    for feature, timing in timings.items():
        print(f"{seconds(timing) * 1e3:12.1f} ms  {feature}")


def print_stopping(name: str, timings: dict[str, Timing]) -> None:
    print(f"\n{name}: work past a deadline\n{'median ms':>12}{'most ms':>12}")
    for request, timing in timings.items():
        print(f"{seconds(timing) * 1e3:12.1f}{max(timing['runs']) * 1e3:12.1f}  {request}")


def print_growth(name: str, results: Results, usual_name: str, usual: Results) -> None:
    print(f"\n{name}: time as a multiple of {usual_name}'s")
    for series in ("served_plan", "first_plan", "full_scan"):
        if series in results:
            pairs = zip(results[series], usual[series], strict=True)
            ratios = [seconds(a) / seconds(b) for a, b in pairs]
            print(f"{series:>20}{geometric_mean(ratios):9.1f}  (most {max(ratios):.1f})")


_SERIES = [
    ("cassandra_plan", "Cassandra's classes, warm", "#d55e00"),
    ("first_plan", "saiplan, first plan", "#56b4e9"),
    ("served_plan", "saiplan through gRPC, warm", "#0072b2"),
]
_WIDTH, _HEIGHT, _MARGIN = 340, 220, 62
_SHARE_DECADES = (-5.3, 0.0)
_SECOND_DECADES = (-4.0, 2.0)


def _scale(value: float, decades: Sequence[float], length: int) -> float:
    return round((math.log10(value) - decades[0]) / (decades[1] - decades[0]) * length, 1)


def _panel(name: str, results: Results) -> Iterator[str]:
    yield f'<text y="-8" font-weight="bold">{name}</text>'
    for decade, label in enumerate(
        ("0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"), -4
    ):
        y = _HEIGHT - _scale(10.0**decade, _SECOND_DECADES, _HEIGHT)
        yield f'<path d="M0 {y}H{_WIDTH}" stroke="#ddd"/>'
        yield f'<text x="-6" y="{y + 4}" text-anchor="end">{label}</text>'
    for decade in range(-5, 1):
        x = _scale(10.0**decade, _SHARE_DECADES, _WIDTH)
        label = f"{10.0 ** (decade + 2):g}%"
        yield f'<text x="{x}" y="{_HEIGHT + 16}" text-anchor="middle">{label}</text>'
    for series, _, colour in _SERIES:
        points = sorted(
            (
                _scale(share, _SHARE_DECADES, _WIDTH),
                _HEIGHT - _scale(seconds(t), _SECOND_DECADES, _HEIGHT),
            )
            for share, t in zip(results["shares"], results.get(series, []), strict=False)
            if share > 0
        )
        line = " ".join(f"{x},{y}" for x, y in points)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield from (f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points)


def plot(tables: dict[str, Results]) -> str:
    """Planning time against the share of rows that match, as SVG."""
    panels = {name: results for name, results in tables.items() if "served_plan" in results}
    step_x, step_y = _WIDTH + _MARGIN + 24, _HEIGHT + _MARGIN
    width, height = 2 * step_x, 80 + step_y * math.ceil(len(panels) / 2) - 20
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_MARGIN}" y="20" font-size="15">Time to plan, by share of matching rows</text>',
    ]
    for n, (_, label, colour) in enumerate(_SERIES):
        x = _MARGIN + 220 * n
        parts.append(f'<circle cx="{x + 4}" cy="38" r="4" fill="{colour}"/>')
        parts.append(f'<text x="{x + 14}" y="42">{label}</text>')
    for n, (name, results) in enumerate(panels.items()):
        origin = f"{_MARGIN + n % 2 * step_x} {80 + n // 2 * step_y}"
        parts += [f'<g transform="translate({origin})">', *_panel(name, results), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
