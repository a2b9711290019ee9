"""portion-export"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from portion_export.targets import TARGETS
from portion_toolkit.cli.foods import Fndds
from portion_toolkit.cli.shell import Json, example, new_app, running, show, show_table, suggest

if TYPE_CHECKING:
    from portion_export.gate.report import Report

app = new_app()
if TYPE_CHECKING:
    _TargetChoice = str
else:
    _TargetChoice = Literal[*TARGETS, "all"]


@app.command(epilog=example("portion-export runs/mine --target coreml --data meals/labels.csv"))
def main(
    target: Annotated[_TargetChoice, typer.Option(help="Where the model will run.")],
    model: Annotated[Path | None, typer.Argument(help="A run folder. Left out: the starter model.")] = None,
    data: Annotated[
        Path | None, typer.Option(help="Photos to check on. Left out: the run's test photos, else rendered ones.")
    ] = None,
    precision: Annotated[
        Literal["auto", "int8", "w8", "fp16", "fp32"], typer.Option(help="auto ships the best one that passes.")
    ] = "auto",
    out: Annotated[Path, typer.Option(help="Each target gets a folder in this one.")] = Path("exports"),
    thumbnails: Annotated[
        bool, typer.Option("--thumbnails", help="Put the worst photos and their file names in the HTML report.")
    ] = False,
    names: Annotated[
        Path | None, typer.Option(help="Your own dishes: one on each line, or a sheet with their nutrients.")
    ] = None,
    fndds: Fndds = None,
    as_json: Json = False,
) -> None:
    """Quantize and convert a model, check the saved file against the float model, and ship it only if it passes."""
    with running():
        from portion_export.exporting import export
        from portion_export.folders import report_folder
        from portion_export.name_table import NAMES

        reports = export(
            model,
            target=target,
            data=data,
            precision=precision,
            out=out,
            thumbnails=thumbnails,
            names=names,
            fndds=fndds,
        )
        for report in reports:
            if as_json:
                print(report.model_dump_json())
            else:
                _show(report, report_folder(out, report.target, report.passed))
        checked_on = ["--data", data] if data else []
        if failed := next((report for report in reports if not report.passed), None):
            if precision != "auto":
                suggest("portion-export", model, "--target", failed.target, *checked_on, "--out", out)
            raise typer.Exit(1)
        shipped = out / reports[0].target / TARGETS[reports[0].target].file
        foods = ["--foods", "foods.json"] if shipped.with_name(NAMES).exists() else []
        suggest("portion-predict", "PHOTO", "--model", shipped, *foods)


def _show(report: "Report", folder: Path) -> None:
    verdict = "passed" if report.passed else "FAILED"
    where = f"on {report.photos_in_words}" if report.answered else "before it could be checked"
    show(f"\n{TARGETS[report.target].title} {report.precision} {verdict} {where}")
    for precision, reasons in report.rejected.items():
        show(f"  {precision} failed first: {reasons[0]}")
    for line in report.summary:
        show(f"  {line}")
    if report.drift:
        rows = [[name, *(f"{value:.2f}%" for _, value in drift)] for name, drift in report.drift.items()]
        show_table(["drift", "mean", "signed", "95th percentile", "worst"], rows)
    if report.runtime:
        show(f"  run by   {report.runtime}")
    if latency := report.latency:
        show(f"  latency  {latency.exported.median_ms:.2f} ms (float {latency.fp32.median_ms:.2f} ms) on {report.cpu}")
    if report.file and report.size_bytes:
        show(f"  model    {folder / report.file} ({report.size_bytes / 1e6:.2f} MB)")
    else:
        show("  model    nothing was shipped")
    show(f"  report   {folder / 'report.html'}")
