#!/bin/sh
# compiled.sh [--budgets] CASE...: runs compiled.py with the reference packages of `make conformance`.
exec "${VENV:-build/venv}/bin/python" "$(dirname "$0")/compiled.py" "$@"
