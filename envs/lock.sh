#!/bin/sh
# Renew every lock under envs/.  Usage: sh envs/lock.sh [path of uv]
set -eu
uv=${1:-uv}
for source in "$(dirname "$0")"/*/requirements.in "$(dirname "$0")"/*/*/requirements.in; do
    folder=$(dirname "$source")
    # A folder's oldest Python is the SDK's own, unless its requirements.in names another.
    oldest=$(sed -n 's/^# oldest python: //p' "$source")
    "$uv" --directory "$folder" pip compile requirements.in --output-file requirements.txt \
        --quiet --upgrade --universal --python-version "${oldest:-3.10}" --generate-hashes \
        --custom-compile-command "make lock"
    echo "locked $folder"
done
