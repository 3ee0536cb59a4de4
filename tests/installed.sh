#!/bin/sh
# Run the main job from the built wheel, and from the last commit by its git URL, in a clean
# environment outside the checkout and with no extra. The wheel was built from the sdist.
set -eu
checkout=$(pwd)
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
"${1:-python3}" -m venv "$elsewhere/venv"
cd "$elsewhere"
cp "$checkout/tests/installed.py" job.py
install="venv/bin/python -m pip install --quiet -c $checkout/constraints.txt"
$install torch
for source in "$(ls -t "$checkout"/dist/*.whl | head -n 1)" "git+file://$checkout"; do
    $install "$source"
    venv/bin/python job.py
    venv/bin/python -m pip uninstall --quiet --yes skeddi
    echo "The main job runs from $source"
done
