#!/usr/bin/env bash
# Draw the README's pictures again, from the examples. It needs ridgeformula and Chromium.
set -euo pipefail
images=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python "$images/../../examples/hitters.py"
python "$images/../../examples/report.py"
chromium --headless --no-sandbox --disable-gpu --disable-background-networking --hide-scrollbars \
    --window-size=860,1064 --screenshot=report.png "file://$scratch/wages.html"
mv hitters_path.png hitters_cv.png report.png "$images"
