#!/usr/bin/env bash
# On a GPU, after `pip install -e ".[cuda,test,peers]"`: the tests, then the models' benchmarks, within ten minutes.
# Arguments, such as --keep, go to the benchmarks. Each family's timings are written as soon as it ends.
set -uo pipefail
cd "$(dirname "$0")/.."

python -c "import jax, sys; sys.exit(None if jax.default_backend() == 'gpu' else 'JAX finds no GPU')" || exit
export XLA_PYTHON_CLIENT_PREALLOCATE=false
timeout 240 python -m pytest -q -n 8
tests=$?
timeout $((590 - SECONDS)) python -m experiments.benchmarks rbm gae memory recurrent hopfield relational "$@"
exit $((tests || $?))
