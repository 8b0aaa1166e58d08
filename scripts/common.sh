# shellcheck shell=bash
# Sourced by the other scripts: makes the conda environment and builds in it. All output goes to stderr.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
conda_env=$root/.conda

# make_environment [FOLDER FILE]
make_environment() {
  local folder=${1:-$conda_env} file=${2:-$root/environment.yml} stamp tool
  stamp=$folder/made-from-$(cksum <"$file" | tr ' ' -)
  [[ -f $stamp ]] && return
  if ! tool=$(type -P micromamba || type -P mamba || type -P conda || printenv MAMBA_EXE || printenv CONDA_EXE); then
    echo "onnx-fuse: the build needs micromamba, mamba or conda on PATH, and none was found." >&2
    echo "Install one, or bring your own dependencies and run 'cmake --preset default'." >&2
    exit 2
  fi
  echo "onnx-fuse: downloading tools and libraries into $folder" >&2
  rm -rf "$folder"
  "$tool" env create --yes --quiet --prefix "$folder" --file "$file" >&2
  touch "$stamp"
}

# build PRESET [TARGET...]
build() (
  local preset=$1 folder=$root/build/$1
  shift
  mkdir -p "$root/build"
  # Two commands started at once must not build into the same folder.
  exec 9>"$root/build/.lock"
  flock 9
  make_environment
  export PATH=$conda_env/bin:$PATH CCACHE_BASEDIR=$root
  [[ -f $folder/build.ninja ]] || cmake -S "$root" --preset "$preset" >&2
  [[ $(ninja -C "$folder" -n "$@") == *"no work to do"* ]] || ninja -C "$folder" -j "$(nproc)" "$@" >&2
)
