#!/bin/sh
# Fails a CI job if the new build is more than 10% slower than the old one:
#
#     ./ci-gate.sh old/app new/app ARGUMENT... > comment.md
#
# It writes Markdown for the pull request to stdout and the picture to change.svg, and exits with 3
# after a regression. RUNS and LIMIT change the defaults, and FLAGS=--heap=peak guards the memory
# instead. The builds take turns, so that a spell in which the machine is slow falls on both.
set -eu

if [ $# -lt 2 ]; then
	echo "usage: $0 OLD_PROGRAM NEW_PROGRAM [ARGUMENT...]" >&2
	exit 2
fi
old=$1
new=$2
shift 2

runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT

for number in $(seq "${RUNS:-6}"); do
	# shellcheck disable=SC2086
	flamegraph -q ${FLAGS:-} -o "$runs/old-$number.svg" -- "$old" "$@" >&2
	# shellcheck disable=SC2086
	flamegraph -q ${FLAGS:-} -o "$runs/new-$number.svg" -- "$new" "$@" >&2
done

flamegraph -q --diff "$runs"/old-*.svg vs "$runs"/new-*.svg -o change.svg
stackreport --diff --markdown --fail-over "${LIMIT:-10%}" "$runs"/old-*.svg vs "$runs"/new-*.svg
