#!/usr/bin/env bash
# Install the built wheel outside the checkout, run the main job there, and type-check a user's file against it.
set -euo pipefail
root=$PWD
uv=$root/.venv/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$uv" build -q --python "$root/.venv" --out-dir dist "$root"
"$uv" venv -q --python "$root/.venv" env
"$uv" pip install -q --python env dist/*.whl
env/bin/toolcall-parse extract --json "$root/tests/recordings/leak.sse" --tools "$root/tests/recordings/tools.json"

"$uv" pip install -q --python env openai hypothesis mypy "pyright[nodejs]"
cp "$root/integration/typed_user.py" .
echo '{"typeCheckingMode": "strict", "include": ["typed_user.py"]}' > pyrightconfig.json
env/bin/mypy --strict typed_user.py
PYRIGHT_PYTHON_IGNORE_WARNINGS=1 env/bin/pyright --pythonpath env/bin/python
