"""portion-bench"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from portion_toolkit.cli.shell import Json, example, new_app, running, show, show_table

if TYPE_CHECKING:
    from portion_export.benchmark.measure import Benchmark, Measured

app = new_app()
_HEADER = ["", "load", "first call", "network", "p95", "photo to answer", "p95", "peak MB"]


@app.command(epilog=example("portion-bench exports/onnx exports/executorch --out bench.json"))
def main(
    models: Annotated[list[Path], typer.Argument(help="Exported files or run folders.")],
    threads: Annotated[
        list[int] | None, typer.Option(min=1, help="Repeat for several. Default: 1, 2 and 4, if there are the cores.")
    ] = None,
    photo: Annotated[Path | None, typer.Option(help="The photo to answer. Default: a made-up 12 MP JPEG.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the result to this JSON file.")] = None,
    as_json: Json = False,
) -> None:
    """Measure load time, latency, memory and size on this machine. An ONNX file needs no torch."""
    with running():
        from portion_export.benchmark.measure import bench
        from portion_toolkit.io.files import write_text
        from portion_toolkit.io.replacing import check_replaceable

        if out:
            check_replaceable(out, '"photo_bytes"', "benchmark")
        found = bench(models, threads=threads or (), photo=photo)
        if out:
            write_text(out, found.model_dump_json(indent=1) + "\n")
        if as_json:
            print(found.model_dump_json())
        else:
            _show(found)


def _show(found: "Benchmark") -> None:
    width, height = found.photo_size
    show(f"{found.cpu}, {found.cores} cores. The photo is {width} x {height}, {found.photo_bytes / 1e6:.1f} MB.")
    show("Times are medians and 95th percentiles in ms, and hold for this machine only.")
    for model in dict.fromkeys(result.model for result in found.results):
        results = [result for result in found.results if result.model == model]
        show(f"\n{model}: {results[0].size_bytes / 1e6:.2f} MB. {results[0].note or results[0].runtime}")
        if not results[0].note:
            show_table(_HEADER, map(_row, results))


def _row(result: "Measured") -> list[str]:
    assert result.network and result.photo_to_answer
    times = [result.load_ms, result.first_call_ms]
    times += [ms for timing in (result.network, result.photo_to_answer) for ms in (timing.median_ms, timing.p95_ms)]
    title = result.compute_units or f"{result.threads} thread{'s' * (result.threads != 1)}"
    return [title, *(f"{ms:.2f}" for ms in times), f"{(result.peak_memory_bytes or float('nan')) / 1e6:.0f}"]
