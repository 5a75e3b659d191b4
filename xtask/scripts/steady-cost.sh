# Prints, for each of three half-minutes after a warm-up: the nanoseconds that the daemon spent, those
# that its eBPF programs spent, those that it profiled, and its bytes. Runs as root. The arguments are the workload.
set -eu
cgroup=$(findmnt -nf -t cgroup2 -o TARGET)/fp-profile-bench-$$
mkdir "$cgroup"
end() {
    kill $(jobs -p)
    until rmdir "$cgroup" 2>/dev/null; do xargs -r kill <"$cgroup/cgroup.procs" 2>/dev/null || true; sleep 1; done
    wait
}
trap end EXIT
(echo $BASHPID >"$cgroup/cgroup.procs"; exec "$@" >workload.log 2>&1) &
# The kernel times every eBPF program while one process asks it to.
fp-profile --stats -F 1 -o idle.folded -- sleep 600 2>/dev/null &
rm -rf store
printf 'store = "store"\nrepair = true\ncgroups = ["%s"]\n' "$cgroup" >config.toml
fp-profile daemon --config config.toml 2>daemon.log &
agent=$!

# The symbolizer is the child of the agent's launcher.
family() { echo "$1"; for child in $(pgrep -P "$1"); do family "$child"; done; }
ours() { for pid in $(family $agent); do echo /proc/"$pid"/$1; done; }
sum() { awk "$1"' END { printf "%.0f", sum }' "${@:2}"; }
spent() { sum '{ sum += $1 }' $(ours 'task/*/schedstat'); }
in_kernel() {
    sum '/^prog_id/ { id = $2 } /^run_time_ns/ && !seen[id]++ { sum += $2 }' <(cat /proc/$agent/fdinfo/* 2>/dev/null)
}
profiled() { sum '/^usage_usec/ { sum += $2 * 1000 }' "$cgroup/cpu.stat"; }
resident() { sum '/^VmRSS/ { sum += $2 * 1024 }' $(ours status); }
maps() {
    sum '/^memlock/ { bytes = $2 } /^map_id/ && !seen[$2]++ { sum += bytes }' <(cat /proc/$agent/fdinfo/* 2>/dev/null)
}

sleep 60
for _ in 1 2 3; do
    spent=$(spent) in_kernel=$(in_kernel) profiled=$(profiled)
    sleep 30
    echo $(($(spent) - spent)) $(($(in_kernel) - in_kernel)) $(($(profiled) - profiled)) $(($(resident) + $(maps)))
done
