#!/bin/sh
# usage: words.sh --text TEXT
set -eu
printf '{"words": %d}\n' "$(printf '%s' "${2-}" | wc -w)"
