#!/bin/bash
# write.sh BINARY: records with a released binary, and keeps what it writes and what it reads back.
# Run it as root in an empty folder named after the release. `e2e/released.rs` reads the files.
set -eu
[ "${INSIDE-}" ] || INSIDE=1 exec unshare --mount bash "$0" "$@"
binary=$(realpath "$1") workloads=$(realpath "$(dirname "$0")/../workloads") out=$PWD

# Profiles keep the paths of their programs.
mount -t tmpfs none /srv
cd /srv
cp "$workloads"/{bridge.c,chain.c,shapes.c,spin.h,waits.c} .
gcc -O2 -shared -fPIC -fomit-frame-pointer -DCLOBBER bridge.c -o libbridge.so
gcc -O2 -g -fno-omit-frame-pointer chain.c -o chain -L. -lbridge -Wl,-rpath,/srv
gcc -O2 -g -fno-omit-frame-pointer -pthread shapes.c -o shapes
printf 'def größe():\n    sum(range(9_000_000))\n\n\ngröße()\n' >app.py
work='./chain 0.2; ./shapes inlined 0.2; ./shapes kernel 0.2; ./shapes thread 0.2; /usr/bin/python3.11 app.py'

"$binary" --threads -o record.pb.gz -o record.folded --summary record.json -- sh -c "$work"
"$binary" audit --json -v chain libbridge.so >audit.json || [ $? = 3 ]

cgroups=$(findmnt -nt cgroup2 -o TARGET | head -n1)/fp-profile-released-$$
container=$cgroups/shop.service/$(printf '0f%.0s' $(seq 32))
mkdir -p "$container"
printf '%s\n' "store = 'store'" "cgroups = ['$cgroups']" "frequency = 99" "window = '500ms'" \
    "repair = true" "debug_info = true" "listen = '127.0.0.1:0'" >config.toml
"$binary" daemon -v --config config.toml 2>log &
until grep -qs 'sampling started' log; do sleep 0.05; done
sh -c "echo \$\$ >$container/cgroup.procs; $work"
curl -s --noproxy '*' "$(sed -n 's/.*listening on //p' log)/metrics" >metrics.txt
kill $! && wait $!
rmdir "$container" "$cgroups/shop.service" "$cgroups"

# The fewest windows that give a roll-up, and a few more. Two threads are deadlocked throughout.
gcc -O2 -g -fno-omit-frame-pointer -pthread waits.c -o waits
mkfifo cue
./waits deadlock &
hung=$!
sh -c 'read -r _ <cue; exec ./chain 0.3' &
busy=$!
until [ -e ready ]; do sleep 0.05; done
printf '%s\n' "store = 'waits-store'" "pids = [$hung, $busy]" "window = '100ms'" "wall = true" \
    "repair = true" >config.toml
"$binary" daemon --config config.toml 2>waits.log &
until grep -qs 'sampling started' waits.log; do sleep 0.05; done
echo >cue
until compgen -G 'waits-store/rollups/0*' && compgen -G 'waits-store/windows/0000000258-*'; do sleep 0.05; done
kill $! && wait $!
kill $hung
tar --sort=name -czf waits-store.tar.gz waits-store

mkdir reports
while read -r name arguments; do
    # shellcheck disable=SC2086
    "$binary" report $arguments -o "reports/$name.folded" --summary "reports/$name.json"
    echo "$arguments" >"reports/$name.args"
done <<EOF
store --store store
store-filtered --store store --unit shop --container 0f0f --comm shapes --lines
pprof record.pb.gz
pprof-detailed record.pb.gz --threads --lines --no-kernel
folded record.folded
waits-cpu --store waits-store
waits-wall --store waits-store --wall
waits-off-cpu --store waits-store --off-cpu --comm waits --no-kernel
EOF

for command in record top view audit report diff daemon; do
    "$binary" $command -h | sed -nE "s/^ {2,6}((-\w), )?(--[a-z-]+).*/$command \3\n$command \2/p" | grep -- -
done >flags.txt

# The error for an unknown key lists the known ones.
for section in '' push otlp; do
    printf '%s\n' "${section:+[$section]}" 'unknown = 1' >config.toml
    "$binary" daemon --check --config config.toml 2>&1 | sed 's/.*expected//' | grep -oP '`\K\w+(?=`)' |
        sed "s/^/${section:+$section.}/"
done >config-keys.txt
cp -r record.* audit.json metrics.txt flags.txt config-keys.txt store waits-store.tar.gz reports "$out"
