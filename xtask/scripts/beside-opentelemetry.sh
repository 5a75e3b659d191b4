# Runs the daemon and OpenTelemetry's profiler side by side, first on the mixed host and then on the programs whose
# calls are all known. Both read every process, so this is only for a guest. Writes an archive to descriptor 3.
#
# The arguments are the profiler's command, and then those of the programs, which run in pairs for 20 seconds.
set -eu
opentelemetry="exec $1 -collection-agent 127.0.0.1:4317 -disable-tls"
shift
results=$(mktemp -d)
ip link set lo up
mount -t tracefs tracefs /sys/kernel/tracing

otlp-fold 127.0.0.1:4317 >"$results/mixed.folded" &
printf 'store = "store"\nrepair = true\n' >config.toml
WARM_UP=90 bash "$(dirname "$0")/steady-cost.sh" 'exec fp-profile daemon --config config.toml' \
    "$opentelemetry -samples-per-second 19" >"$results/costs"
kill $!
wait
cp ./*.log "$results"

otlp-fold 127.0.0.1:4317 >"$results/theirs.folded" &
sh -c "$opentelemetry -samples-per-second 199 -send-error-frames -reporter-interval 1s" &
until [ -s "$results/theirs.folded" ]; do sleep 1; done
fp-profile --all -F 199 --repair --no-kernel -o "$results/ours.folded" 2>/dev/null &
while [ $# -gt 0 ]; do
    for program in "$1" "$2"; do sh -c "$program 20" >/dev/null & programs+=($!); done
    wait "${programs[@]}"
    programs=()
    shift 2
done
kill $(jobs -p)
wait
tar -czC "$results" . | cat >&3
