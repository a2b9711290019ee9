"""portion-bundle"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from portion_toolkit.cli.shell import Json, example, new_app, running, show, suggest
from portion_toolkit.io.console import note

app = new_app()


@app.command(epilog=example("portion-bundle exports --app android --out MyApp"))
def main(
    exports: Annotated[Path, typer.Argument(help="What portion-export wrote: its --out, or a target's folder in it.")],
    which: Annotated[
        Literal["android", "ios", "web"],
        typer.Option("--app", help="They run the ExecuTorch, Core ML and ONNX export respectively."),
    ],
    out: Annotated[Path, typer.Option(help="A new folder, or an earlier bundle, whose edits are kept.")],
    runtime: Annotated[
        Path | None, typer.Option(help="onnxruntime-web as a .tgz or a folder. Left out: npm fetches it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a demo app with a checked model inside: a Gradle project, an Xcode project or a static site."""
    with running():
        from portion_export.bundling import bundle

        made = bundle(exports, app=which, out=out, runtime=runtime)
        if as_json:
            print(json.dumps(asdict(made)))
            return
        show(f"Wrote the {which} app to {out}")
        show(f"  model     {made.model} ({made.precision})")
        for name in made.kept:
            show(f"  kept      {name}, as you edited it")
        for name in made.restored:
            show(f"  restored  {name}")
        if which == "android":
            note(f"\nNext: open {out} in Android Studio, and press Run.")
        elif which == "ios":
            suggest("open", out / "PortionDemo.xcodeproj")
        else:
            suggest("python", "-m", "http.server", "--bind", "127.0.0.1", "--directory", out)
