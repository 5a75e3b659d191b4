//! Pushing to a fleet's back end.

use std::net::TcpStream;
use std::process::Stdio;

use fp_profile_tests::{Running, Scratch, needs, wait_until};

use super::pyroscope::{CREDENTIALS, Pyroscope, TENANT};
use super::{Daemon, QUICK, configure, free_port, spin};

fn push_to(scratch: &Scratch, url: &str) -> String {
    scratch.sh(&format!("printf '{CREDENTIALS}\\r\\n' > credentials"));
    let push = format!("url = '{url}'\ncredentials_file = 'credentials'\ntenant = '{TENANT}'");
    format!("{QUICK}\nlisten = '127.0.0.1:0'\n[labels]\nregion = 'north'\n[push]\n{push}\n")
}

/// Puts TLS in front of it, under the authority `ca.pem`. Returns the address too.
fn with_tls(scratch: &Scratch, pyroscope: &Pyroscope) -> (Running, String) {
    let make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    scratch.sh(&format!(
        "{make} -subj /CN=authority -keyout ca.key -out ca.pem
        {make} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
    let port = free_port();
    let front = format!(
        "OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert=server.pem,key=server.key"
    );
    let back = format!("TCP:{}", pyroscope.address());
    let proxy = Running::start(scratch.command("socat").args([front, back]).stderr(Stdio::null()));
    wait_until("socat listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (proxy, format!("https://127.0.0.1:{port}"))
}

fn received(pyroscope: &Pyroscope) -> u64 {
    let state = pyroscope.state();
    assert_eq!(state.refusals, [""; 0]);
    state.profiles.values().map(|profile| profile.samples).sum()
}

#[test]
fn every_sample_arrives_over_tls_through_an_outage_and_a_restart() {
    needs!(root, "gcc", "curl", "openssl", "socat");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    let (_proxy, url) = with_tls(&scratch, &pyroscope);
    let alpha = spin(&scratch, "alpha");

    configure(&scratch, &[&alpha], &push_to(&scratch, &url));
    let distrustful = Daemon::start(&scratch);
    distrustful.wait_for("cannot push");
    assert!(distrustful.log().contains("certificate"), "{}", distrustful.log());
    let mut stored = distrustful.stop();
    assert_eq!(received(&pyroscope), 0);

    configure(&scratch, &[&alpha], &(push_to(&scratch, &url) + "ca_file = 'ca.pem'"));
    let daemon = Daemon::start(&scratch);
    wait_until("the backlog has arrived", || received(&pyroscope) > stored);
    pyroscope.state().is_down = true;
    daemon.wait_for("503");
    daemon.wait_for_windows(3);
    assert!(
        daemon.metric("push_failures_total") >= 1.0 && daemon.metric("push_backlog_windows") >= 2.0
    );
    assert!(!daemon.log().contains("s3cret"));
    alpha.pause();
    stored += daemon.stop();

    let daemon = Daemon::start(&scratch);
    daemon.wait_for("503");
    pyroscope.state().is_down = false;
    daemon.wait_for("pushing works again");
    wait_until("all has arrived", || received(&pyroscope) >= stored);
    assert_eq!(received(&pyroscope), stored);
    let state = pyroscope.state();
    assert!(state.profiles.values().all(|profile| profile.labels["region"] == "north"));
    assert!(state.profiles.values().any(|profile| profile.strings.contains(&"in_alpha".into())));
}

#[test]
fn a_window_past_the_limits_is_split_and_an_old_one_is_not_sent() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    scratch.build("wide");
    scratch.sh("mkdir -p store/windows; echo fp-profile store 1 > store/FORMAT");
    // As large as a window of a host with hundreds of cores.
    let samples = scratch.record("-F 9999 --no-inline -o large.pb.gz -- ./wide 2.5").samples();
    scratch.sh(
        "name() { echo store/windows/000000000$1-$(date -ud $2 +%Y%m%dT%H%M%S.000Z)-2500ms.pb.gz; }
        cp large.pb.gz $(name 1 -2hours); cp large.pb.gz $(name 2 now)",
    );

    let idle = Running::start(scratch.command("sleep").arg("600"));
    configure(&scratch, &[&idle], &push_to(&scratch, &format!("http://{}", pyroscope.address())));
    let daemon = Daemon::start(&scratch);
    wait_until("all has arrived", || received(&pyroscope) >= samples);
    assert_eq!(daemon.metric("push_windows_total{outcome=\"too_old\"}"), 1.0);
    assert!(
        pyroscope.state().profiles.values().map(|profile| profile.stacks).sum::<usize>() > 16_000
    );
}
