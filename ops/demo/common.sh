#!/usr/bin/env bash
# What the demo and the example pipeline share: a folder, workers, and the removal of all of it.
# The script that sources this file has set `root` to the checkout, and `name` to its own.
: "${root:?}" "${name:?}"

PATH=${STACK_BIN:-$root/build/bin}:$PATH
for variable in "${!RUNFLEET_@}"; do unset "$variable"; done
dir=$(mktemp -d "/var/tmp/runfleet-$name.XXXXXX")
declare -A workers=() # The process id of each, by name.
helpers=()            # Of other processes that end with the script.
launch=()
host_flags=(--state-dir "$dir/state")

step() { printf '\n== %s\n' "$*"; }
die() { echo "$name: $*" >&2 && exit 1; }
expect() { [ "$2" = "$3" ] || die "$1: expected $3, but got $2"; }

stop_workers() {
    for pid in "${workers[@]}"; do kill "$pid" 2>/dev/null || true; done
    for pid in "${workers[@]}"; do wait "$pid" || true; done
    workers=()
}

ignore_signals() { trap '' INT TERM HUP PIPE; }

# Its output may have nowhere to go: Ctrl-C also ends a `tee`, and a terminal can close. Stdout may
# still be the file of an interrupted command.
clean_up() {
    local status=$?
    ignore_signals
    set +e
    [ $status -eq 0 ] || [ $status -eq 130 ] || tail -n 5 "$dir"/worker-*.log >&2 2>/dev/null
    step "Cleaning up" >&2
    stop_workers
    [ ${#helpers[@]} -eq 0 ] || { kill "${helpers[@]}" && wait "${helpers[@]}"; } 2>/dev/null
    "$root/ops/stack" down "$dir/stack"
    rm -rf "$dir"
}

# Prints why a worker that is started through "$@" cannot run anything, if it cannot.
try_sandbox() {
    "$@" runfleet-worker once --allow exec "${host_flags[@]}" \
        <<<'{"exec": {"argv": ["true"]}}' 2>/dev/null | jq -r '.message // empty'
    [ "${PIPESTATUS[0]}" -eq 0 ] || echo "the worker does not start"
}

choose_isolation() {
    local cause scope=(systemd-run --quiet --scope -p Delegate=yes)
    [ "$(id -u)" -eq 0 ] || scope+=(--user)
    cause=$(try_sandbox env || true)
    if [ -z "$cause" ]; then
        return
    elif [ -d /run/systemd/system ] && [ -z "$(try_sandbox "${scope[@]}" || true)" ]; then
        launch=("${scope[@]}")
        return
    fi
    host_flags+=(--strictness permissive)
    cause=$(try_sandbox env || true)
    [ -z "$cause" ] || die "this machine cannot make sandboxes: $cause"
    echo "This user has no cgroup of its own, so the workers get --strictness permissive:"
    echo "runs keep their namespaces and seccomp filter, and rlimits stand in for cgroup limits."
}

# Starts two workers with the flags "$@", and waits until both have partitions.
start_workers() {
    local worker pid deadline=$((SECONDS + 60))
    step "Starting two workers"
    choose_isolation
    runfleet keygen "$dir/audit.key" >/dev/null
    for worker in worker-one worker-two; do
        # In a session of its own, Ctrl-C leaves it to clean_up.
        setsid "${launch[@]}" runfleet-worker "${host_flags[@]}" "$@" --audit-key "$dir/audit.key" \
            --worker-name $worker --drain-seconds 3 </dev/null >"$dir/$worker.log" 2>&1 &
        workers[$worker]=$!
    done
    until grep -qs 'took' "$dir/worker-one.log" && grep -qs 'took' "$dir/worker-two.log"; do
        for pid in "${workers[@]}"; do kill -0 "$pid" 2>/dev/null || die "a worker has stopped"; done
        [ $SECONDS -lt $deadline ] || die "the workers got no partitions"
        sleep 0.1
    done
    cut -d ' ' -f 3- "$dir"/worker-*.log | grep serves
}

verify_trail() {
    step "The audit trail, checked with the public key alone"
    stop_workers
    runfleet audit replay | jq -rs 'group_by(.event)[] | "\(length)\t\(.[0].event)"'
    runfleet audit verify --key "$dir/audit.key.pub" --json |
        jq -r '"verified: \(.verified); \(.sealed_records) sealed records in \(.chains) chains"'
}

trap clean_up EXIT
trap 'ignore_signals; exit 130' INT TERM HUP PIPE # A second signal must not cut clean_up short.
