# What .ci/run and .ci/full share.
set -euo pipefail
cd "$(dirname "$0")/.."
# Without cached bytecode, each process that a test starts compiles TensorFlow again.
unset PYTHONDONTWRITEBYTECODE
# Most of the frameworks' modules are never imported, so pip need not compile them.
export PIP_COMPILE=0
# Tracing is mostly Python, and a distribution's optimized build is faster than pyenv's.
if /usr/bin/python3 -c "import ensurepip, tomllib" 2>/dev/null; then PATH="/usr/bin:$PATH"; fi

announce() { echo "== $1 (at ${SECONDS}s)"; }

# Builds the wheel, and runs it far from the sources. Each zoo entry's line must match $1.
check_wheel() (
    entries=$(ls zoo | wc -l)
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    pip install -q --no-deps --target "$scratch/site" .
    cd "$scratch"
    export PYTHONPATH="$scratch/site"
    site/bin/keras-ssl zoo verify | tee verified
    test "$(grep -c "$1" verified)" -eq "$entries"
    site/bin/keras-ssl train --recipe ncl-cifar --batch-size 8 --set steps=2 --set evaluate=false
)
