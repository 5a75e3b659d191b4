//! `/metrics`, the health checks, and systemd's watchdog.

use std::fs;
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Stdio;
use std::time::Duration;

use fp_profile_tests::{Running, Scratch, needs, wait_until};
use serde_json::Value;

use super::{Daemon, MONITORED, QUICK, configure, free_port, spin};

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn prometheus_scrapes_verdicts_and_culprits() {
    needs!(root, "gcc", "curl", "prometheus");
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    let folder = "a\"} 1\nb\\";
    fs::create_dir(scratch.path(folder)).unwrap();
    for file in ["chain", "libbridge.so"] {
        fs::rename(scratch.path(file), scratch.path(folder).join(file)).unwrap();
    }
    let chain = Running::start(scratch.command(scratch.path(folder).join("chain")).arg("600"));
    let (ours, theirs) = (free_port(), free_port());
    configure(&scratch, &[&chain], &format!("{QUICK}\nlisten = 'localhost:{ours}'"));
    let daemon = Daemon::start(&scratch);

    let job = format!(
        "{{job_name: fp, scrape_interval: 1s, static_configs: [{{targets: ['127.0.0.1:{ours}']}}]}}"
    );
    fs::write(scratch.path("prometheus.yml"), format!("scrape_configs: [{job}]")).unwrap();
    let _prometheus = Running::start(
        (scratch.command("prometheus").stderr(Stdio::null()))
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address=127.0.0.1:{theirs}")),
    );
    let query = |expression: &str| {
        let url = format!("127.0.0.1:{theirs}/api/v1/query");
        let answer = scratch
            .sh(&format!("curl -s --noproxy '*' {url} --data-urlencode 'query={expression}' || :"));
        serde_json::from_str::<Value>(&answer).unwrap_or_default()["data"]["result"][0].clone()
    };
    wait_until("Prometheus has samples", || {
        !query("fp_profile_samples_total{verdict=\"truncated\"} > 50").is_null()
    });
    let culprit = query("fp_profile_culprit_share > 0.5");
    assert!(culprit["metric"]["file"].as_str().unwrap().ends_with("b\\/libbridge.so"), "{culprit}");
    assert!(!query("fp_profile_cpu_seconds_total{process=\"agent\"} > 0").is_null());

    assert_eq!(daemon.get("/healthz"), (200, "ok\n".into()));
    assert_eq!(daemon.get("/debug/pprof/profile").0, 404);
    assert!(!daemon.get("/metrics").1.contains("callee"));
}

#[test]
fn nothing_listens_by_default() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    let listens = |settings| {
        configure(&scratch, &[&alpha], settings);
        let daemon = Daemon::start(&scratch);
        let pid = daemon.process.pid();
        let sockets =
            scratch.sh(&format!("readlink /proc/{pid}/fd/* | sed -n 's/socket:.\\(.*\\)./\\1/p'"));
        let table = scratch.sh("cat /proc/net/tcp*");
        sockets.lines().any(|inode| table.contains(&format!(" {inode} ")))
    };
    assert!(!listens(""));
    assert!(listens("listen = '127.0.0.1:0'"));
}

#[test]
fn idle_clients_make_way_for_one_that_asks() {
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], "listen = '127.0.0.1:0'");
    let daemon = Daemon::start(&scratch);
    let idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(daemon.address()).unwrap()));
    assert_eq!(daemon.get("/healthz").0, 200);
    // Had it waited for their time to run out, they would all be closed by now.
    let is_open = |stream: &&TcpStream| {
        stream.set_nonblocking(true).is_ok() && stream.peek(&mut [0]).is_err()
    };
    assert!((16..=32).contains(&idle.iter().filter(is_open).count()));
}

#[test]
fn systemd_is_notified_on_an_abstract_socket() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], QUICK);
    let name = format!("fp-profile-test-{}", std::process::id());
    let systemd = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let _daemon =
        Daemon::spawn(&scratch, &format!("export NOTIFY_SOCKET=@{name} WATCHDOG_USEC=1000"));
    for expected in ["READY=1", "WATCHDOG=1"] {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(&message[..length], expected.as_bytes());
    }
}

/// Returns once a thread that pushes has panicked. The rest of the daemon could go on without it.
fn lose_push_thread<'a>(scratch: &'a Scratch, target: &Running, prepare: &str) -> Daemon<'a> {
    configure(scratch, &[target], MONITORED);
    let fault = scratch.fault("-DFAILING_THREAD='\"push\"'");
    let daemon = Daemon::spawn(scratch, &format!("{prepare}; {fault}"));
    daemon.wait_for_windows(1);
    assert_eq!(daemon.get("/healthz").0, 200);
    scratch.sh("touch fail");
    daemon.wait_for("panicked");
    daemon
}

#[test]
fn a_thread_that_dies_fails_both_health_checks_and_leaves_a_note() {
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    let daemon = lose_push_thread(&scratch, &alpha, ":");
    for path in ["/healthz", "/livez"] {
        assert_eq!(daemon.get(path), (503, "the thread `push` has failed\n".into()));
    }
    daemon.wait_for("restart the service");
    assert!(daemon.metric("notes_total{code=\"thread_failed\"}") >= 1.0);
}

#[test]
fn under_a_watchdog_a_thread_that_dies_ends_the_daemon_with_its_window_stored() {
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    let mut daemon = lose_push_thread(&scratch, &alpha, "export WATCHDOG_USEC=60000000");
    daemon.wait_for("for systemd to start again");
    assert_eq!(daemon.process.0.wait().unwrap().code(), Some(1));
    assert!(daemon.log().rsplit_once("panicked").unwrap().1.contains("stored window"));
}
