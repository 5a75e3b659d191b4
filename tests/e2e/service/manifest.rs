//! The DaemonSet's settings on nodes of several kinds. `containerd.rs` runs it as a real pod.

use fp_profile_tests::{Running, Scratch, needs, wait_until};

use super::{Daemon, QUICK, configure, spin};

const MANIFEST: &str = include_str!("../../../packaging/daemonset.yaml");

/// The rest of the first line that starts with `key`, after `section`.
pub fn setting(section: &str, key: &str) -> &'static str {
    let (_, rest) = MANIFEST.split_once(section).unwrap();
    rest.lines().find_map(|line| line.trim().strip_prefix(key)).unwrap()
}

#[test]
fn its_probes_are_answered_over_whichever_ip_the_node_has() {
    needs!(root, "gcc", "curl", "nsenter", "ip");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], &format!("{QUICK}\nlisten = {}", setting("", "listen = ")));
    let (v4, v6) = ("127.0.0.1", "[::1]");
    for (node, addresses) in [
        ("echo 1 >/proc/sys/net/ipv6/bindv6only", &[v4, v6][..]),
        ("ip address del 127.0.0.1/8 dev lo", &[v6]),
        ("echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6", &[v4]),
        (scratch.fault("-DNO_IPV6"), &[v4]),
    ] {
        // The daemon's own network has only loopback.
        let script = format!("ip link set lo up; {node}; exec $BIN daemon --config config.toml");
        let daemon = Daemon::spawn(&scratch, &format!("exec unshare --net sh -ec '{script}'"));
        daemon.wait_for("sampling started");
        for address in addresses {
            let url = format!("{address}:9473{}", setting("livenessProbe:", "path: "));
            let curl = format!(
                "nsenter --net -t {} curl -gsS --noproxy '*' '{url}'",
                daemon.process.pid()
            );
            assert_eq!(scratch.sh(&curl), "ok\n", "{node}");
        }
        daemon.stop();
    }
}

#[test]
fn its_capabilities_let_it_start_beside_another_user_of_perf() {
    // A user of the test's own stands for root, whose allowance the host's programs share.
    const AS_USER: &str = "setpriv --reuid=54329 --regid=54329 --clear-groups";
    needs!(root, "gcc", "setpriv", "prlimit");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    scratch.build("perf_user");
    scratch.sh("cp $BIN agent");
    let other = format!(
        "exec prlimit --memlock=0 {AS_USER} --inh-caps=+perfmon --ambient-caps=+perfmon ./perf_user"
    );
    let _other = Running::start(scratch.command("sh").args(["-c", &other]));
    wait_until("the allowance is used up", || scratch.path("ready").exists());

    let record = |capabilities: &str| {
        let list = format!("+{}", capabilities.to_lowercase().replace(", ", ",+"));
        scratch.run(&format!(
            "BIN=./agent UNDER='prlimit --memlock=65536 {AS_USER} --inh-caps={list} --ambient-caps={list}'
            export KUBERNETES_SERVICE_HOST=unused; profile -d 0.3 -p {}",
            alpha.pid()
        ))
    };
    let capabilities = setting("capabilities:", "add: ").trim_matches(['[', ']']);
    record(capabilities).succeeded().assert_share(90, |stack| stack.ends_with(";main;in_alpha"));
    record(&capabilities.replace(", IPC_LOCK", ""))
        .failed(1, &["perf_event_mlock_kb", "add IPC_LOCK to `securityContext"]);
}
