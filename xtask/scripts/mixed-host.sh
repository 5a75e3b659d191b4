# Keeps a JVM, Node, Python, Go, PostgreSQL and a parallel build busy, until it is killed. Runs as
# root, in the folder of the real programs. $TSC, $JAVAC, $GOFMT and $PYTHON are their commands, and $W has the workloads.
set -eu
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT
chown nobody "$data"
PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n1):$PATH
as_nobody() { (cd /; exec setpriv --reuid nobody --regid 65534 --clear-groups "$@"); }
as_nobody initdb -D "$data"
as_nobody pg_ctl -D "$data" -w -o "-k $data -c listen_addresses= -c fsync=off" start
as_nobody pgbench -h "$data" -q -i postgres
as_nobody pgbench -h "$data" -c 2 -T 7200 postgres &

while :; do eval "$PYTHON" || true; done &
while :; do eval "node $TSC" || true; done &
while :; do eval "javac $JAVAC" || true; done &
while :; do eval "$GOFMT" || true; done &
while :; do find "$W" -name '*.c' | xargs -P2 -n1 gcc -O2 -c -o /dev/null || true; done &
wait
