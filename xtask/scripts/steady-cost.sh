# Runs the mixed host in a new cgroup, under each profiler that the arguments give as a script. Runs as root.
#
# For each of three half-minutes after $WARM_UP seconds, prints a line for each profiler: the nanoseconds of its
# processes, of its eBPF programs and of the mixed host, and then the bytes of its heaps, its other pages and its maps.
set -eu
export CGROUP=$(findmnt -nf -t cgroup2 -o TARGET)/fp-profile-bench-$$
mkdir "$CGROUP"
end() {
    kill $(jobs -p)
    until rmdir "$CGROUP" 2>/dev/null; do xargs -r kill <"$CGROUP/cgroup.procs" 2>/dev/null || true; sleep 1; done
    wait
}
trap end EXIT
# The kernel times every eBPF program while one process asks it to.
fp-profile --stats -F 1 -o idle.folded -- sleep 3600 2>/dev/null &
agents=()
for profiler; do
    bash -ec "$profiler" >"profiler-${#agents[@]}.log" 2>&1 &
    agents+=($!)
done

# Our symbolizer is the child of the agent's launcher.
family() { echo "$1"; for child in $(pgrep -P "$1"); do family "$child"; done; }
files() { for pid in $(family $agent); do echo /proc/"$pid"/$1; done; }
sum() { awk "$1"' END { printf "%.0f ", sum }' "${@:2}"; }
descriptors() { cat /proc/$agent/fdinfo/* 2>/dev/null; }
spent() {
    sum '{ sum += $1 }' $(files 'task/*/schedstat')
    descriptors | sum '/^prog_id/ { id = $2 } /^run_time_ns/ && !seen[id]++ { sum += $2 }'
    sum '/^usage_usec/ { sum += $2 * 1000 }' "$CGROUP/cpu.stat"
}
memory() {
    sum '/^RssAnon/ { sum += $2 * 1024 }' $(files status)
    sum '/^Rss(File|Shmem)/ { sum += $2 * 1024 }' $(files status)
    descriptors | sum '/^memlock/ { bytes = $2 } /^map_id/ && !seen[$2]++ { sum += bytes }'
}

for agent in "${agents[@]}"; do
    until spent | awk '{ exit !$2 }'; do kill -0 $agent; sleep 1; done
done
(echo $BASHPID >"$CGROUP/cgroup.procs"; exec bash "$(dirname "$0")/mixed-host.sh" >workload.log 2>&1) &
sleep "$WARM_UP"
for _ in 1 2 3; do
    for agent in "${agents[@]}"; do before[agent]=$(spent); done
    sleep 30
    for agent in "${agents[@]}"; do
        echo "${before[agent]} $(spent) $(memory)" | awk '{ printf "%.0f %.0f %.0f %s %s %s\n", $4 - $1, $5 - $2, $6 - $3, $7, $8, $9 }'
    done
done
