#!/usr/bin/env bash
# Put QEMU and the Arm builds of both runtimes in the folder $1.
# Needs Debian 12 on x86-64 with g++-aarch64-linux-gnu, and micromamba, uv and the toolkit on the PATH.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1"
version() { python -c "from importlib.metadata import version; print(version('$1'))"; }
for_arm() { uv pip install --quiet --python-version 3.11 --python-platform aarch64-manylinux_2_36 --target "$@"; }

micromamba create --yes --quiet --prefix "$PWD/qemu" --channel conda-forge "qemu-execve-aarch64=10.2" # Debian's crashes
cc -O2 -shared -fPIC "$here/count.c" -o count.so

mkdir -p lists/partial debs
apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDir::State::Lists="$PWD/lists"
  -oDir::Cache="$PWD/debs" -oAPT::Sandbox::User="$(id -un)")
"${apt[@]}" update
(cd debs && "${apt[@]}" download {,lib}python3.11-minimal libpython3.11-stdlib libc6 libstdc++6 libgcc-s1 libgomp1 \
  zlib1g libexpat1 libffi8 libssl3 libbz2-1.0 liblzma5)
for package in debs/*.deb; do dpkg -x "$package" root; done

# The install without torch, as docs/export.md gives it.
for_arm site --no-deps "$here/../.."
for_arm site --only-binary :all: "onnxruntime==$(version onnxruntime)" \
  numpy pillow pillow-heif pydantic rich typer py-cpuinfo filelock python-calamine
python -m compileall -q site/{numpy,pydantic,rich,PIL,portion_*} root/usr/lib/python3.11 >/dev/null || true

for_arm executorch --no-deps "executorch==$(version executorch)"
runtime=$PWD/executorch/executorch
aarch64-linux-gnu-g++ -O1 -std=c++20 -DC10_USING_CUSTOM_GENERATED_MACROS "$here/run_executorch.cpp" -o run_executorch \
  -w -I"$runtime/include" -I"$runtime/include/executorch/runtime/core/portable_type/c10" \
  -L"$runtime/lib" -Wl,-rpath,"$runtime/lib" -Wl,--no-as-needed \
  -lexecutorch -lexecutorch_{backend_xnnpack,kernels_optimized,threadpool}
