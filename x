#!/usr/bin/env bash
# Sets up the project's environment, and builds, runs, tests or lints in it.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: ./x run [ARGS...]     build, then run `lockstep ARGS...`; with none, convert and verify the samples
       ./x test              build and run the tests
       ./x build [TARGET...] build; the program is build/bin/lockstep
       ./x lint [FILE...]    check formatting, folder order, types and common faults
       ./x docs              rewrite the generated pages in docs/
       ./x exec COMMAND...   run a command in the environment
TEXT
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$root/build
cache=${LOCKSTEP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lockstep}
prefix=$cache/env-$(sha256sum <"$root/environment.yml" | cut -c1-12)

create_environment() {
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$prefix" --file "$root/environment.yml"
  elif client=$(command -v mamba || command -v conda); then
    "$client" env create --quiet --prefix "$prefix" --file "$root/environment.yml"
  elif python3 -m pip install --quiet --upgrade --target "$cache/bootstrap" py-rattler pyyaml; then
    PYTHONPATH=$cache/bootstrap python3 "$root/tools/create_environment.py" "$root/environment.yml" "$prefix"
  else
    echo "error: install micromamba, mamba or conda, or Python 3 with pip, and run this again" >&2
    exit 2
  fi
}

enter_environment() {
  if [[ ! -e $prefix/.complete ]]; then
    echo "Installing the environment in $prefix" >&2
    rm -rf "$prefix"
    mkdir -p "$cache"
    create_environment >&2
    touch "$prefix/.complete"
  fi
  local triple
  triple=$(uname -m)-conda-linux-gnu
  export PATH=$prefix/bin:$PATH CONDA_PREFIX=$prefix CMAKE_PREFIX_PATH=$prefix
  export CC=$prefix/bin/$triple-gcc CXX=$prefix/bin/$triple-g++
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  export PYTHONNOUSERSITE=1
}

# PyTorch's newer ONNX exporter needs these, and conda-forge's do not work with this PyTorch.
install_exporter() {
  python -m pip install --quiet --no-deps --root-user-action=ignore onnxscript==0.7.2 onnx_ir==1.2.0 >&2 ||
    echo "warning: without onnxscript, the tests of PyTorch's newer ONNX exporter are skipped" >&2
}

install_torchao() {
  python -m pip install --quiet --no-deps --root-user-action=ignore torchao==0.18.0 >&2 ||
    echo "warning: without torchao, the tests of its weights are skipped" >&2
}

# Without its dependencies, one of which sends telemetry.
install_openvino() {
  python -m pip install --quiet --no-deps --root-user-action=ignore openvino==2026.5.1 >&2 ||
    echo "warning: without OpenVINO, the tests of its engine are skipped" >&2
}

# pip's build edits the libraries that it carries with this.
install_lief() {
  python -m pip install --quiet --no-deps --root-user-action=ignore lief==1.0.0 >&2 ||
    echo "warning: without LIEF, the tests of the wheel's libraries are skipped" >&2
}

# Progress goes to standard error, which leaves standard output to the program.
build_targets() {
  if ! grep -qsF "$CXX" "$build/CMakeCache.txt" || [[ ! -e $build/build.ninja ]]; then
    cmake --fresh -S "$root" -B "$build" -G Ninja -DLOCKSTEP_BUILD_TESTS=ON -DLOCKSTEP_WERROR=ON \
      -DCMAKE_CXX_COMPILER="$CXX" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache >&2
  fi
  ninja -C "$build" --quiet -j "${LOCKSTEP_JOBS:-$(nproc)}" "$@" >&2
}

command=${1:-}
shift || true
case $command in
  run | test | build | lint | docs | exec) enter_environment ;;
  -h | --help | help) usage; exit ;;
  *) usage >&2; exit 2 ;;
esac

case $command in
  build) build_targets "$@" ;;
  exec) exec "$@" ;;
  run)
    # The CUDA module is slow to compile, and of no use without a card.
    if [[ -e /dev/nvidiactl || -e /dev/dxg ]]; then build_targets; else build_targets without_cuda; fi
    # Engines that are not built in, and models of transformers and timm, run on the Python package.
    if [[ $* =~ convert|verify|batch ]]; then build_targets python_package; fi
    if (($#)); then exec "$build/bin/lockstep" "$@"; fi
    exec python "$root/samples/run_all.py" "$build/bin/lockstep" "$build/samples"
    ;;
  test)
    install_exporter
    install_openvino
    install_lief
    install_torchao
    build_targets all tests
    ctest --test-dir "$build" --verbose --no-tests=error
    cd "$root" && exec pytest
    ;;
  lint)
    build_targets generate
    cd "$root" && exec python -m tools.lint "$@"
    ;;
  docs)
    build_targets lockstep_cli
    cp "$build/generated/ops.md" "$root/docs/ops.md"
    "$build/bin/lockstep" ops --markdown >"$root/docs/operators.md"
    ;;
esac
