#!/bin/sh
# Installs Chromium for the browser tests, unless it is on PATH. Usage: get_chromium.sh PYTHON
set -eu
for name in chromium chromium-browser google-chrome; do
    command -v "$name" >/dev/null && exit 0
done
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq && apt-get install -qq --no-install-recommends chromium >/dev/null && exit 0
fi
exec "$1" -m playwright install chromium-headless-shell
