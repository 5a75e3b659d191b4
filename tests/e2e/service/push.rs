//! Pushing to a fleet's back end.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use fp_profile_tests::{Running, Scratch, needs, wait_until};
use tokio::sync::Barrier;

use super::pyroscope::{CREDENTIALS, Pyroscope, TENANT, UNAVAILABLE};
use super::server::Server;
use super::{Cgroup, Daemon, QUICK, configure, free_port, spin};

fn push_to(scratch: &Scratch, url: &str) -> String {
    scratch.sh(&format!("printf '{CREDENTIALS}\\r\\n' > credentials"));
    let push = format!("url = '{url}'\ncredentials_file = 'credentials'\ntenant = '{TENANT}'");
    format!(
        "{QUICK}\nlisten = '127.0.0.1:0'\n[labels]\nregion = 'north'\n'k8s.cluster.name' = 'a'\n[push]\n{push}\n"
    )
}

pub fn push_plainly(scratch: &Scratch, pyroscope: &Pyroscope) -> String {
    push_to(scratch, &format!("http://{}", pyroscope.address()))
}

/// Puts TLS in front of the mock, under the authority `ca.pem`. Returns the address too.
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

pub fn received(pyroscope: &Pyroscope) -> u64 {
    let state = pyroscope.state();
    assert_eq!(state.refusals, [""; 0]);
    state.profiles.iter().map(|profile| profile.samples).sum()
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
    daemon.wait_for(&format!(
        "Pyroscope, and will keep trying: 500 Internal Server Error: {UNAVAILABLE}"
    ));
    daemon.wait_for_windows(3);
    assert!(
        daemon.metric("push_failures_total") >= 1.0 && daemon.metric("push_backlog_windows") >= 2.0
    );
    assert!(!daemon.log().contains("s3cret"));
    alpha.pause();
    stored += daemon.stop();

    let daemon = Daemon::start(&scratch);
    daemon.wait_for(&format!(
        "Pyroscope, and will keep trying: 500 Internal Server Error: {UNAVAILABLE}"
    ));
    pyroscope.state().is_down = false;
    daemon.wait_for("pushing works again");
    wait_until("all has arrived", || received(&pyroscope) >= stored);
    assert_eq!(received(&pyroscope), stored);
    let state = pyroscope.state();
    assert!(state.profiles.iter().all(|profile| profile.labels["region"] == "north"));
    assert!(state.profiles.iter().all(|profile| profile.labels["k8s_cluster_name"] == "a"));
    assert!(
        state
            .profiles
            .iter()
            .any(|profile| profile.stacks.iter().any(|stack| stack[0] == "in_alpha"))
    );
}

#[test]
fn a_series_waits_for_as_long_as_a_429_asks() {
    needs!(root, "gcc");
    let (scratch, (arrived, arrivals)) = (Scratch::default(), mpsc::channel());
    let server = Server::start(Router::new().fallback(move |body: String| async move {
        let _ = arrived.send((Instant::now(), body));
        (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "2")])
    }));
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], &push_to(&scratch, &format!("http://{}", server.address)));
    let _daemon = Daemon::start(&scratch);
    let mut requests = std::iter::from_fn(|| arrivals.recv_timeout(Duration::from_mins(1)).ok());
    let (first, body) = requests.next().unwrap();
    // Each verdict is a series of its own.
    let (second, _) = requests.find(|it| it.1 == body).unwrap();
    assert!(second - first >= Duration::from_secs(2));
}

#[test]
fn a_login_page_or_a_redirect_is_an_outage_with_advice() {
    needs!(root, "gcc", "curl");
    for (status, header, advice) in [
        (StatusCode::OK, ("Content-Type", "text/html; charset=utf-8"), "a web page"),
        (StatusCode::PERMANENT_REDIRECT, ("Location", "/new?secret"), "if /new is right"),
    ] {
        let scratch = Scratch::default();
        let answer = move |_: String| async move { (status, [header]) };
        let (server, alpha) =
            (Server::start(Router::new().fallback(answer)), spin(&scratch, "alpha"));
        configure(&scratch, &[&alpha], &push_to(&scratch, &format!("http://{}", server.address)));
        let daemon = Daemon::start(&scratch);
        daemon.wait_for(advice);
        assert!(daemon.metric("push_backlog_windows") >= 1.0);
    }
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
    configure(&scratch, &[&idle], &push_plainly(&scratch, &pyroscope));
    let daemon = Daemon::start(&scratch);
    wait_until("all has arrived", || received(&pyroscope) >= samples);
    assert_eq!(daemon.metric("push_windows_total{outcome=\"too_old\"}"), 1.0);
    assert!(
        pyroscope.state().profiles.iter().map(|profile| profile.stacks.len()).sum::<usize>()
            > 16_000
    );
}

#[test]
fn a_series_that_is_turned_away_holds_up_no_other_and_nothing_is_sent_twice() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    // Two processes of one service.
    let unit = Cgroup::new("shop.service");
    let processes = ["alpha", "beta"].map(|name| spin(&scratch, name));
    processes.iter().for_each(|process| unit.add(process));
    configure(&scratch, &processes.each_ref(), &push_plainly(&scratch, &pyroscope));
    pyroscope.state().limited_process = Some("beta");

    let daemon = Daemon::start(&scratch);
    daemon.wait_for("429");
    wait_until("five windows have arrived", || pyroscope.state().profiles.len() >= 5);
    wait_until("it has tried again", || daemon.metric("push_failures_total") >= 2.0);
    processes.iter().for_each(Running::pause);
    let stored = daemon.stop();

    pyroscope.state().limited_process = None;
    let daemon = Daemon::start(&scratch);
    wait_until("all has arrived", || received(&pyroscope) >= stored);
    wait_until("nothing waits", || daemon.metric("push_backlog_windows") == 0.0);
    assert_eq!(received(&pyroscope), stored);
    assert!(pyroscope.state().profiles.iter().all(|it| it.labels["service_name"] == "shop"));
}

#[test]
fn a_window_that_cannot_be_read_for_a_while_is_pushed_later() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], &push_plainly(&scratch, &pyroscope));
    pyroscope.state().is_down = true;
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(3);
    alpha.pause();
    daemon.without_descriptors(|| daemon.wait_for("cannot read a window"));
    pyroscope.state().is_down = false;
    daemon.wait_for("pushing works again");
    wait_until("nothing waits", || daemon.metric("push_backlog_windows") == 0.0);
    assert_eq!(received(&pyroscope), daemon.stop());
}

#[test]
fn the_backlog_is_counted_while_the_server_hangs() {
    needs!(root, "gcc", "curl");
    let (scratch, silent) = (Scratch::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let alpha = spin(&scratch, "alpha");
    configure(
        &scratch,
        &[&alpha],
        &push_to(&scratch, &format!("http://{}", silent.local_addr().unwrap())),
    );
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(6);
    assert!(daemon.metric("push_backlog_windows") >= 5.0);
}

#[test]
fn a_stray_window_with_the_highest_number_stops_nothing() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    let alpha = spin(&scratch, "alpha");
    scratch.sh(&format!(
        "mkdir -p store/windows; cd store; echo fp-profile store 1 > FORMAT; echo {0} > pushed
        touch windows/{0}-$(date -u +%Y%m%dT%H%M%S.000Z)-200ms.pb.gz",
        u64::MAX
    ));
    configure(&scratch, &[&alpha], &push_plainly(&scratch, &pyroscope));
    let daemon = Daemon::start(&scratch);
    daemon.wait_for("stored window 3 ");
    let stored = daemon.samples_stored();
    wait_until("they have arrived", || received(&pyroscope) >= stored);
}

#[test]
fn a_deep_stack_keeps_its_leaf_and_is_marked() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    scratch.build("shapes");
    let deep = Running::start(scratch.command("./shapes").args(["deep", "600"]));
    deep.let_run(0.05);
    configure(
        &scratch,
        &[&deep],
        &format!("repair = true\n{}", push_plainly(&scratch, &pyroscope)),
    );
    let _daemon = Daemon::start(&scratch);
    wait_until("samples have arrived", || received(&pyroscope) > 100);
    let state = pyroscope.state();
    let stacks = state.profiles.iter().flat_map(|profile| &profile.stacks);
    // On its way down to `spin` and back, a stack has any depth, and may be whole.
    let deepest = Vec::from_iter(stacks.filter(|stack| stack.len() > 900 && stack[0] == "spin"));
    assert!(!deepest.is_empty());
    assert!(deepest.iter().all(|stack| stack.last().unwrap() == "[too deep]"));
}

#[test]
fn a_token_may_have_a_colon_and_the_host_may_be_renamed() {
    needs!(root, "gcc", "curl", "nsenter");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    let alpha = spin(&scratch, "alpha");
    let settings =
        push_plainly(&scratch, &pyroscope).replace("credentials_file", "bearer_token_file");
    configure(&scratch, &[&alpha], &settings);
    pyroscope.state().token = Some(CREDENTIALS);
    let daemon = Daemon::start(&scratch);
    for name in ["first", "second"] {
        // The daemon has a UTS namespace of its own.
        scratch.sh(&format!("nsenter --uts -t {} hostname {name}", daemon.process.pid()));
        wait_until("the name has arrived", || {
            pyroscope.state().profiles.iter().any(|it| it.labels["host"] == name)
        });
    }
}

#[test]
fn new_windows_do_not_inherit_the_progress_of_removed_ones() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    let alpha = spin(&scratch, "alpha");
    scratch.sh(r#"mkdir store; cd store; echo fp-profile store 1 > FORMAT; echo '{"1":[9],"2":[]}' > pushing"#);
    configure(&scratch, &[&alpha], &push_plainly(&scratch, &pyroscope));
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(3);
    alpha.pause();
    daemon.wait_for_windows(2);
    wait_until("nothing waits", || daemon.metric("push_backlog_windows") == 0.0);
    assert_eq!(received(&pyroscope), daemon.stop());
}

#[test]
fn the_series_of_a_window_do_not_wait_for_each_others_answers() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    scratch.sh(
        "gcc -O2 $FP -DSPIN=spin $W/alpha_beta.c -o p0; for n in $(seq 29); do cp p0 p$n; done",
    );
    let start = |number| Running::start(scratch.command(format!("./p{number}")).arg("600"));
    let processes = Vec::from_iter((0..30).map(start));
    let settings = push_plainly(&scratch, &pyroscope).replace("200ms", "10m");
    configure(&scratch, &Vec::from_iter(&processes), &settings);
    pyroscope.state().flush = Some(Barrier::new(30).into());
    let daemon = Daemon::start(&scratch);
    let goals = Vec::from_iter(processes.iter().map(|process| process.cpu_seconds() + 0.1));
    wait_until("all have run", || {
        processes.iter().zip(&goals).all(|(it, &goal)| it.cpu_seconds() >= goal)
    });
    processes.iter().for_each(Running::pause);
    // That ends the window.
    daemon.reload();
    wait_until("it has flushed", || {
        pyroscope.state().flush.is_none() || daemon.log().contains("cannot push")
    });
    assert!(!daemon.log().contains("cannot push"), "{}", daemon.log());
}
