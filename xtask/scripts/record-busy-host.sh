# Records javac, tsc, g++ and Python, half a minute each, with the daemon's settings at 1,000 Hz, as
# busy.pb.gz. Runs as root, in the benchmark's folder. The arguments are the four commands.
set -eu
rm -rf recorded
: >recorded.log
printf 'store = "recorded"\nfrequency = 1000\nrepair = true\npids = [%d]\n' $$ >recorded.toml
fp-profile daemon --config recorded.toml 2>recorded.log &
daemon=$!
until grep -q 'sampling started' recorded.log; do kill -0 $daemon; sleep 0.1; done
for command; do
    timeout 30 sh -c "while $command; [ \$? -le 2 ]; do :; done" >/dev/null 2>&1 || [ $? = 124 ]
done
kill $daemon
wait
# `--processes` raises the number of stacks past which rare ones are merged.
fp-profile report --store recorded --processes -o busy.pb.gz 2>/dev/null
