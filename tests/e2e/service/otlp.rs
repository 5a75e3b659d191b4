//! Pushing over OTLP.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::OpenOptions;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use fp_profile_tests::{Running, Scratch, needs, peer, wait_until};
use opentelemetry_proto::tonic::collector::profiles::v1development::{
    ExportProfilesPartialSuccess, ExportProfilesServiceResponse,
};
use prost::Message;
use serde_json::Value;

use super::collector::{Collector, cpu_samples};
use super::push::{push_plainly, received};
use super::pyroscope::Pyroscope;
use super::{Daemon, MONITORED, QUICK, configure, free_port, report, spin};

/// Native code with a broken stack, and Python.
fn start_programs(scratch: &Scratch) -> [Running; 2] {
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    scratch.sh("printf 'def spin():\\n    while True: pass\\nspin()\\n' >spin.py");
    let chain = Running::start(scratch.command("./chain").arg("600"));
    let python = Running::start(scratch.command("/usr/bin/python3.11").arg("spin.py"));
    python.let_run(0.1);
    [chain, python]
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// A sample's stack, as `report` writes it.
fn folded(sample: &Value) -> String {
    let frame = |frame: &Value| {
        let (name, source) = (text(&frame["name"]), text(&frame["source"]));
        match text(&frame["attributes"]["profile.frame.type"]) {
            "kernel" => format!("{name}_[k]"),
            "cpython" => format!("{name} ({})", source.rsplit('/').next().unwrap()),
            "native" | "marker" => name.into(),
            other => panic!("{other}"),
        }
    };
    let frames = Vec::from_iter(sample["frames"].as_array().unwrap().iter().rev().map(frame));
    format!("{};{}", text(&sample["resource"]["process.title"]), frames.join(";"))
}

#[track_caller]
fn assert_equals_store(scratch: &Scratch, samples: &[Value], column: &str, mode: &str) {
    let stored = report(scratch, mode).succeeded();
    let (mut stacks, mut verdicts) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    for sample in samples.iter().filter(|sample| sample["type"] == column) {
        let each = if column == "wall" { sample["period"].as_u64().unwrap() } else { 1 };
        let count = sample["value"].as_u64().unwrap() / each;
        *stacks.entry(folded(sample)).or_default() += count;
        *verdicts.entry(text(&sample["attributes"]["fp_profile.verdict"])).or_default() += count;
    }
    assert_eq!(stacks, stored.stacks.iter().map(|it| (it.frames.join(";"), it.samples)).collect());
    assert!(verdicts.contains_key("truncated"));
    for (verdict, count) in verdicts {
        assert_eq!(stored.summary["verdicts"][verdict], count, "{verdict}");
    }
}

#[track_caller]
fn assert_conventions(scratch: &Scratch, samples: &[Value]) {
    let notes = scratch.sh("readelf -n chain");
    let build_id = notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap();
    let sample = samples.iter().find(|it| folded(it).ends_with(";callee")).unwrap();
    assert_eq!(sample["frames"][0]["mapping"]["process.executable.build_id.gnu"], build_id);
    assert_eq!(sample["resource"]["process.title"], "chain");
    assert_eq!(sample["resource"]["host.name"], scratch.sh("uname -n").trim());
    assert_eq!(sample["resource"]["region"], "north");
    assert_eq!(sample["period"], 5_025_126);
    assert!(samples.iter().any(|it| folded(it).contains(";spin (spin.py)")));
}

#[test]
fn each_back_end_gets_all_of_the_store_whatever_becomes_of_the_other() {
    needs!(root, "gcc", "curl", "readelf");
    let (scratch, pyroscope, collector) =
        (Scratch::default(), Pyroscope::start(), Collector::start());
    let programs = start_programs(&scratch);
    let otlp = collector.section() + "credentials_file = 'credentials'\nheaders = { X-Team = 'a' }";
    configure(&scratch, &programs.each_ref(), &(push_plainly(&scratch, &pyroscope) + &otlp));

    collector.state().is_down = true;
    let daemon = Daemon::start(&scratch);
    daemon.wait_for("cannot push to OTLP");
    wait_until("Pyroscope goes on", || received(&pyroscope) > 100);
    assert!(daemon.metric("otlp_backlog_windows") >= 1.0);
    programs.iter().for_each(Running::pause);
    let mut stored = daemon.stop();

    (collector.state().is_down, pyroscope.state().is_down) = (false, true);
    let daemon = Daemon::start(&scratch);
    programs.iter().for_each(|program| program.signal(rustix::process::Signal::CONT));
    wait_until("the collector goes on", || collector.received() > stored + 50);
    programs.iter().for_each(Running::pause);
    stored += daemon.stop();

    pyroscope.state().is_down = false;
    let daemon = Daemon::start(&scratch);
    let backlog = || daemon.metric("push_backlog_windows") + daemon.metric("otlp_backlog_windows");
    wait_until("nothing waits", || backlog() == 0.0);
    assert_eq!([received(&pyroscope), collector.received()], [stored; 2]);

    let state = collector.state();
    assert_equals_store(&scratch, &state.samples, "samples", "");
    assert_conventions(&scratch, &state.samples);
    let header = |name| state.requests[0].headers[name].to_str().unwrap();
    assert_eq!(["x-team", "content-type"].map(header), ["a", "application/x-protobuf"]);
    assert!(header("authorization").starts_with("Basic "));
    let ids = Vec::from_iter(state.requests.iter().flat_map(|request| &request.profile_ids));
    assert!(ids.iter().all(|id| id.len() == 16) && BTreeSet::from_iter(&ids).len() == ids.len());
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn only_what_the_specification_allows_is_sent_again_and_no_sooner_than_asked() {
    needs!(root, "gcc", "curl");
    let (scratch, collector) = (Scratch::default(), Collector::start());
    let partial = |rejected_profiles, message: &str| {
        let partial =
            ExportProfilesPartialSuccess { rejected_profiles, error_message: message.into() };
        ExportProfilesServiceResponse { partial_success: Some(partial) }
            .encode_to_vec()
            .into_response()
    };
    // A `google.rpc.Status` with a code and a message.
    let status = b"\x08\x03\x12\x0abad\x1b[2Jone";
    collector.state().answers.extend([
        (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "3")]).into_response(),
        (StatusCode::BAD_REQUEST, status).into_response(),
        partial(1, "over the quota"),
        partial(0, "the schema is old"),
        StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        StatusCode::OK.into_response(),
        StatusCode::BAD_GATEWAY.into_response(),
    ]);
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], &format!("{MONITORED}\n{}", collector.section()));
    let daemon = Daemon::start(&scratch);
    wait_until("the answers are used up", || collector.received() > 0);

    let state = collector.state();
    let is_retried =
        state.requests[..8].windows(2).map(|it| it[0].profile_ids == it[1].profile_ids);
    assert_eq!(Vec::from_iter(is_retried), [true, false, false, false, false, false, true]);
    assert!(state.requests[1].time - state.requests[0].time >= Duration::from_secs(3));
    assert_eq!(daemon.metric("otlp_windows_total{outcome=\"refused\"}"), 3.0);
    let log = daemon.log();
    for words in ["400 Bad Request: bad", "rejected 1 profile: over the quota", "the schema is old"]
    {
        assert!(log.contains(words) && !log.contains('\x1b'), "{log}");
    }
}

#[test]
fn windows_outlast_refused_credentials_and_the_reloads_meanwhile() {
    needs!(root, "gcc", "curl");
    let (scratch, collector) = (Scratch::default(), Collector::start());
    let refusals = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].repeat(2);
    collector.state().answers.extend(refusals.into_iter().map(IntoResponse::into_response));
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], &format!("{MONITORED}\n{}", collector.section()));
    let daemon = Daemon::start(&scratch);
    daemon.wait_for("check the credentials");
    while !collector.state().answers.is_empty() {
        daemon.reload();
        daemon.wait_for_windows(1);
    }
    alpha.pause();
    daemon.reload();
    daemon.wait_for_windows(2);
    wait_until("nothing waits", || daemon.metric("otlp_backlog_windows") == 0.0);
    assert_eq!(daemon.metric("otlp_windows_total{outcome=\"refused\"}"), 0.0);
    assert!(collector.received() > 0);
    assert_eq!(collector.received(), daemon.stop());
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn a_large_window_is_split_and_one_over_a_day_old_is_not_sent() {
    needs!(root, "gcc", "curl");
    let (scratch, collector) = (Scratch::default(), Collector::start());
    scratch.build("wide");
    scratch.sh("mkdir -p store/windows; echo fp-profile store 1 > store/FORMAT");
    let samples = scratch.record("-F 9999 --no-inline -o large.pb.gz -- ./wide 2.5").samples();
    scratch.sh(
        "name() { echo store/windows/000000000$1-$(date -ud $2 +%Y%m%dT%H%M%S.000Z)-2500ms.pb.gz; }
        cp large.pb.gz $(name 1 -25hours); cp large.pb.gz $(name 2 -23hours)",
    );
    let idle = Running::start(scratch.command("sleep").arg("600"));
    configure(&scratch, &[&idle], &format!("{MONITORED}\n{}", collector.section()));
    let daemon = Daemon::start(&scratch);
    wait_until("all has arrived", || {
        daemon.metric("otlp_windows_total{outcome=\"accepted\"}") > 0.0
    });
    assert_eq!(daemon.metric("otlp_windows_total{outcome=\"too_old\"}"), 1.0);
    assert!((samples..samples + 10).contains(&collector.received()));
    let requests = &collector.state().requests;
    assert!(requests.len() > 1 && requests.iter().all(|it| it.bytes < (1 << 20) + 1000));
}

#[test]
#[ignore = "needs Go modules; `cargo xtask test --full` runs it"]
fn the_collectors_own_receiver_decodes_the_stacks_and_totals_of_the_store() {
    needs!(root, "gcc", "readelf");
    let Some(receiver) = peer("otlp-receiver") else { return };
    let (scratch, address) = (Scratch::default(), format!("127.0.0.1:{}", free_port()));
    let programs = start_programs(&scratch);
    let settings =
        format!("{QUICK}\nwall = true\nlabels.region = 'north'\notlp.url = 'http://{address}'");
    configure(&scratch, &programs.each_ref(), &settings);
    let daemon = Daemon::start(&scratch);
    daemon.wait_for("cannot push to OTLP");
    daemon.wait_for_windows(5);
    programs.iter().for_each(Running::pause);
    daemon.wait_for_windows(2);
    daemon.stop();

    let output =
        OpenOptions::new().create(true).append(true).open(scratch.path("received")).unwrap();
    let _receiver = Running::start(scratch.command(receiver).arg(&address).stdout(output));
    let last = super::windows(&scratch).len();
    // No window ends while it sends the backlog.
    configure(
        &scratch,
        &programs.each_ref(),
        &settings.replace("200ms", "10m").replace("wall = true", ""),
    );
    let daemon = Daemon::start(&scratch);
    wait_until("all is sent", || {
        scratch.sh("cat store/pushed-otlp || :").trim().parse::<usize>().is_ok_and(|it| it >= last)
    });
    assert!(!daemon.log().contains("will not be pushed"), "{}", daemon.log());

    let lines = scratch.read("received");
    let samples = Vec::from_iter(lines.lines().map(|line| line.parse::<Value>().unwrap()));
    assert!(cpu_samples(&samples) > 100);
    assert_equals_store(&scratch, &samples, "samples", "");
    assert_equals_store(&scratch, &samples, "wall", "--wall");
    assert_conventions(&scratch, &samples);
}
