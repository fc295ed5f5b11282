#!/usr/bin/env bash
# Table 2, Mobvoi: ./run_mobvoi_heads.sh --corpus DIR, or --lists DIR. See `wakeheads sweep --help`.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PATH=$root/.venv/bin:$root/.venv/Scripts:$PATH PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} \
  exec "${PYTHON:-python}" -m wakeheads sweep "$root/recipes/mobvoi.yaml" "$@"
