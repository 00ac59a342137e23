"""Prints the results as Markdown tables, and draws the chart.

usage, from the repository's root: python -m benchmarks.speed.report [WORK_DIRECTORY] [--chart FILE.svg]
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks.speed.chart import Bar, Panel, render_chart
from benchmarks.speed.harness import DEFAULT_WORK_DIRECTORY
from benchmarks.speed.results import BenchmarkMetrics, ResultStore

SYSTEM_NAMES = {
    "backscroll": "Backscroll",
    "langchain": "LangChain, default",
    "langchain-tuned": "LangChain, tuned",
    "mem0": "mem0",
}
_MIN_SLOWDOWN_RATIO, _MIN_SLOWDOWN_MS = 1.5, 25


def format_duration(seconds: float) -> str:
    """Return `seconds` formatted in ms or s, with one decimal below 10."""
    if seconds < 0.9995:
        return f"{1000 * seconds:.{int(seconds < 0.00995)}f} ms"
    return f"{seconds:,.{int(seconds < 9.95)}f} s"


def _format_table(column_names: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table of the `rows` that have a value, or "" if none has."""
    lines = [column_names, *(row for row in rows if any(row[1:]))]
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([header, "|---" * len(column_names) + "|", *body]) if body else ""


def _format_cell(metrics: BenchmarkMetrics, key: str, formatter: Callable[..., str]) -> str:
    """Return the formatted metric `key`, with an asterisk if it is estimated, or "" if it was not measured."""
    return formatter(metrics[key]) + " *" * (key in metrics.get("estimated", ())) if key in metrics else ""


def _format_latency(percentiles: BenchmarkMetrics) -> str:
    """Return `percentiles` formatted as "p50 / p95"."""
    return " / ".join(format_duration(percentiles[key] / 1000) for key in ("p50_ms", "p95_ms"))


_format_megabytes, _format_bytes, _format_percent = "{:,} MB".format, "{:,} B".format, "{}%".format


def format_comparison_table(results: dict[str, BenchmarkMetrics]) -> str:
    """Return the Markdown table that compares Backscroll with the baselines, followed by its notes."""
    systems = {name: results[system] for system, name in SYSTEM_NAMES.items() if system in results}
    rows = [
        ("Export to first answer", "first_answer_seconds", format_duration),
        ("Export to fully embedded", "embedded_seconds", format_duration),
        ("Whole question, p50 / p95", "question", _format_latency),
        ("Retrieval alone, p50 / p95", "retrieval", _format_latency),
        ("Of that, embedding the question", "embedding", _format_latency),
        ("Retrieval, replies and features", "gathering", _format_latency),
        ("Cold `ask`, starting Postgres too", "cold_ask_seconds", format_duration),
        ("Peak memory, without Postgres", "peak_mb", _format_megabytes),
        ("Disk a message", "bytes_a_message", _format_bytes),
        ("found@10", "found_at_10", _format_percent),
    ]
    title = "{chat}: {messages:,} messages, {questions} questions".format(**results["run"])
    table = _format_table(
        [title, *systems],
        ([label, *(_format_cell(system, *cell_spec) for system in systems.values())] for label, *cell_spec in rows),
    )
    notes = [f"- {name}: {system['note']}" for name, system in systems.items() if "note" in system]
    return "\n".join([table, "", "\\* Estimated from a slice.", "", *notes])


def format_scale_tables(results: dict[str, BenchmarkMetrics]) -> str:
    """Return the Markdown tables of the scale benchmark."""

    def get_section(name: str) -> BenchmarkMetrics:
        return results.get(name, {})

    imports = [metrics for name in ("tenth", "large") if (metrics := get_section(f"import {name}"))]
    reindexed = [metrics for name in ("small", "tenth") if (metrics := get_section(f"reindex {name}"))]
    large_chat_rows = [
        ("Storing the mixed vectors", "storing_seconds", format_duration),
        ("Building the vector index", "index_seconds", format_duration),
        ("Finding the subjects", "subjects_seconds", format_duration),
        ("Disk a message, with vectors", "bytes_a_message", _format_bytes),
        ("Retrieval alone, p50 / p95", "retrieval", _format_latency),
        ("Retrieval, replies and features", "gathering", _format_latency),
        ("Of the exact top 20 by words", "words_kept", _format_percent),
        ("Of the exact top 20 by vectors", "vectors_kept", _format_percent),
    ]
    tables = [
        _format_table(
            ["Messages imported", "Searchable by words", "Peak memory", "Disk a message"],
            (
                [
                    f"{result['messages']:,}",
                    format_duration(result["seconds"]),
                    _format_megabytes(result["peak_mb"]),
                    _format_bytes(result["bytes_a_message"]),
                ]
                for result in imports
            ),
        ),
        _format_table(
            ["The large chat", ""],
            (
                [label, _format_cell(get_section("vectors") | get_section("retrieval"), *cell_spec)]
                for label, *cell_spec in large_chat_rows
            ),
        ),
        _format_table(
            ["The small chat", "Retrieval alone, p50 / p95", "Same top 20 as alone"],
            (
                [scenario, _format_latency(result), _format_percent(result["same_top_20"])]
                for scenario, result in get_section("neighbours").items()
            ),
        ),
        _format_table(
            ["From a cold start", ""],
            ([f"`{name}`", format_duration(seconds)] for name, seconds in get_section("cold").items()),
        ),
        _format_table(
            ["Messages reindexed", "Time a message"],
            ([f"{result['messages']:,}", f"{result['ms_a_message']} ms"] for result in reindexed),
        ),
        _format_interface_table(get_section("doors small"), get_section("doors large")),
    ]
    return "\n\n".join(filter(None, tables))


def _format_interface_table(small: BenchmarkMetrics, large: BenchmarkMetrics) -> str:
    """Return a table of each operation's latency in the small and the large chat, marking slowdowns."""

    def format_row(operation: str) -> list[str]:
        cells = [
            _format_cell(
                timings, operation, lambda timing: format_duration(timing["ms"] / 1000) if timing else "FAILED"
            )
            for timings in (small, large)
        ]
        small_ms, large_ms = (
            timings[operation]["ms"] if timings.get(operation) else None for timings in (small, large)
        )
        is_slower = (
            small_ms and large_ms and large_ms > max(_MIN_SLOWDOWN_RATIO * small_ms, small_ms + _MIN_SLOWDOWN_MS)
        )
        return [f"`{operation}`", *cells, f"**{large_ms / small_ms:.1f} times**" if is_slower else ""]

    return _format_table(["Operation", "Small chat", "Large chat", "Grows"], map(format_row, small | large))


def _build_panels(results: dict[str, BenchmarkMetrics]) -> list[Panel]:
    """Return one chart panel per compared metric."""

    def build_bars(key: str, formatter: Callable[[float], str]) -> list[Bar]:
        panel_bars = []
        for system, name in SYSTEM_NAMES.items():
            if (value := results.get(system, {}).get(key)) is not None:
                number = value["p50_ms"] / 1000 if isinstance(value, dict) else value
                panel_bars.append(
                    Bar(
                        name,
                        number,
                        _format_cell(results[system] | {key: number}, key, formatter),
                        system == "backscroll",
                    )
                )
        return panel_bars

    return [
        Panel(title, build_bars(key, formatter))
        for title, key, formatter in (
            ("Export to first answer", "first_answer_seconds", format_duration),
            ("Export to fully embedded", "embedded_seconds", format_duration),
            ("Whole question, median", "question", format_duration),
            ("Retrieval alone, median", "retrieval", format_duration),
            ("Peak memory", "peak_mb", _format_megabytes),
            ("Disk a message", "bytes_a_message", _format_bytes),
            ("Answer among the first 10 (higher is better)", "found_at_10", _format_percent),
        )
    ]


def main() -> None:
    """Print the tables of the stored results, and write the chart if requested."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "work", type=Path, nargs="?", default=DEFAULT_WORK_DIRECTORY, help="the directory with the JSON files"
    )
    parser.add_argument("--chart", type=Path, help="the output file for the chart of the baseline comparison")
    parser.add_argument("--chat", default="loadtest-ru", help="the chat to chart")
    arguments = parser.parse_args()
    for path in sorted(arguments.work.glob("peers-*.json")):
        print(format_comparison_table(ResultStore(path).read()), end="\n\n")
    print(format_scale_tables(ResultStore(arguments.work / "scale.json").read()))
    if arguments.chart:
        if not (results := ResultStore(arguments.work / f"peers-{arguments.chat}.json").read()):
            parser.error(f"{arguments.work} contains no comparison results for {arguments.chat}")
        caption = ["A chat of {messages:,} messages, on {cores} cores.".format(**results["run"])]
        caption += ["Shorter is better, except in the last panel.", "* Estimated from a slice."]
        arguments.chart.write_text(render_chart(_build_panels(results), caption), encoding="utf-8")


if __name__ == "__main__":
    main()
