//! Pods' names, from cgroups and files that are laid out as a node's. `containerd.rs` has real pods.

use std::collections::BTreeSet;

use fp_profile_tests::{Running, Scratch, needs, wait_until};
use serde_json::json;

use super::collector::Collector;
use super::push::{push_plainly, received};
use super::pyroscope::Pyroscope;
use super::{Cgroup, Daemon, QUICK, report};
use crate::viewer::Viewer;

const UID: &str = "3b9f1c52-7a0e-4d16-9c48-5e2d8f6a1b0";
const CONTAINERD: &str = "run/containerd/io.containerd.runtime.v2.task/k8s.io";
/// In the daemon's mount namespace, the test's folders stand for the node's.
const AS_NODE: &str = "mkdir -p run log; mount --bind run /run; mount --bind log /var/log";

fn id(number: u32) -> String {
    number.to_string().repeat(64)
}

fn cgroupfs(number: u32, prefix: &str) -> Cgroup {
    Cgroup::new(&format!("kubepods/burstable/pod{UID}{number}/{prefix}{}", id(number)))
}

fn systemd(number: u32, prefix: &str) -> Cgroup {
    let pod = format!("kubepods-pod{}{number}.slice", UID.replace('-', "_"));
    Cgroup::new(&format!("kubepods.slice/{pod}/{prefix}{}.scope", id(number)))
}

fn write_bundle(scratch: &Scratch, folder: &str, keys: [&str; 3], names: [&str; 3]) {
    let annotations =
        keys.into_iter().zip(names).map(|(key, it)| (format!("io.kubernetes.{key}"), it));
    let bundle =
        json!({"ociVersion": "1.1.0", "annotations": serde_json::Value::from_iter(annotations)});
    scratch.sh(&format!("mkdir -p {folder}; echo '{bundle}' >{folder}/config.json"));
}

fn of_containerd(scratch: &Scratch, number: u32, names: [&str; 3]) {
    let keys = ["cri.sandbox-namespace", "cri.sandbox-name", "cri.container-name"];
    write_bundle(scratch, &format!("{CONTAINERD}/{}", id(number)), keys, names);
}

fn of_crio(scratch: &Scratch, number: u32, names: [&str; 3]) {
    let folder = format!("run/containers/storage/overlay-containers/{}/userdata", id(number));
    write_bundle(scratch, &folder, ["pod.namespace", "pod.name", "container.name"], names);
}

/// Enters the cgroup and then starts the program, as a container runtime does.
fn run_in(scratch: &Scratch, cgroup: &Cgroup, name: &str, seconds: f64) -> Running {
    scratch.sh(&format!("gcc -O2 $FP -DSPIN=in_{name} $W/alpha_beta.c -o {name}"));
    let script = format!("echo $$ >{}/cgroup.procs; exec ./{name} {seconds}", cgroup.0.display());
    Running::start(scratch.command("sh").args(["-c", &script]))
}

fn start_daemon<'a>(scratch: &'a Scratch, settings: &str, prepare: &str) -> Daemon<'a> {
    let config =
        format!("store = 'store'\ncgroups = ['{}']\n{settings}", Cgroup::parent().display());
    std::fs::write(scratch.path("config.toml"), config).unwrap();
    let daemon = Daemon::spawn(scratch, &format!("{AS_NODE}; {prepare}"));
    daemon.wait_for("sampling started");
    daemon
}

/// The spinning programs that a report with these filters shows.
fn programs(scratch: &Scratch, filters: &str) -> String {
    let stacks = report(scratch, filters).stacks;
    let leaves = stacks.iter().flat_map(|it| &it.frames).filter_map(|it| it.strip_prefix("in_"));
    Vec::from_iter(BTreeSet::from_iter(leaves.filter(|name| name.len() == 1))).concat()
}

#[test]
fn each_runtime_and_driver_is_labelled_and_what_no_file_names_is_not() {
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    let cgroups = [
        cgroupfs(1, ""),
        systemd(2, "cri-containerd-"),
        cgroupfs(3, "crio-"),
        systemd(4, "crio-"),
        systemd(4, "crio-conmon-"),
        cgroupfs(5, ""),
        cgroupfs(6, ""),
        cgroupfs(7, ""),
    ];
    of_containerd(&scratch, 1, ["shop", "web-7d9f8b6c54-x2k4p", "app"]);
    of_containerd(&scratch, 2, ["shop", "web-7d9f8b6c54-q7tzw", "proxy"]);
    of_crio(&scratch, 3, ["data", "postgres-0", "db"]);
    of_crio(&scratch, 4, ["data", "postgres-1", "db"]);
    scratch.sh(&format!(
        "mkdir -p log/containers log/pods/jobs_gone-b5n8r_{UID}6 {CONTAINERD}/{1}
        ln -s nowhere log/containers/backup-b5n8r_jobs_dump-all-{0}.log
        echo '{{\"annotations\": ' >{CONTAINERD}/{1}/config.json",
        id(5),
        id(7)
    ));
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let running = Vec::from_iter(
        cgroups.iter().zip(names).map(|(it, name)| run_in(&scratch, it, name, 600.0)),
    );
    let daemon = start_daemon(&scratch, QUICK, ":");
    wait_until("all have been sampled", || programs(&scratch, "") == "abcdefgh");
    drop(running);
    daemon.stop();

    for (filters, expected) in [
        ("--namespace shop", "ab"),
        ("--namespace shop --namespace data --namespace jobs", "abcdefg"),
        ("--pod web-7d9f8b6c54-q7tzw", "b"),
        ("--pod web --label container_name=app", "a"),
        ("--pod postgres-1", "de"),
        ("--label container_name=db", "cd"),
        ("--label pod=backup-b5n8r --label container_name=dump-all", "f"),
        ("--namespace jobs --pod gone", "g"),
        ("--pod postgres --namespace shop", ""),
    ] {
        assert_eq!(programs(&scratch, filters), expected, "{filters}");
    }
    report(&scratch, "--label team=a").failed(1, &["match the filters"]);

    report(&scratch, "-o all.pb.gz").succeeded();
    for (source, query) in
        [("--store store", "profile"), ("--store store", "chart"), ("all.pb.gz", "profile")]
    {
        let viewer =
            Viewer::start(&scratch, "", &format!("{source} --namespace data --pod postgres-0"));
        let url = viewer.url.replace("/?", &format!("/api/{query}?"));
        let answer = scratch.sh(&format!("curl -sf --noproxy '*' '{url}'"));
        assert!(
            answer.contains(r#""key":"pod","value":"postgres-0""#)
                && !answer.contains("postgres-1"),
            "{answer}"
        );
    }
}

#[test]
fn a_pod_that_has_gone_before_its_samples_are_read_is_labelled() {
    needs!(root, "gcc");
    let (scratch, _keeps_the_target) = (Scratch::default(), Cgroup::new("other"));
    let daemon = start_daemon(&scratch, "frequency = 199", ":");
    let names = ["a", "b", "c", "d"];
    for (number, name) in (1..).zip(names) {
        let cgroup = cgroupfs(number, "");
        of_containerd(&scratch, number, ["jobs", name, "main"]);
        run_in(&scratch, &cgroup, name, 0.15).0.wait().unwrap();
        scratch.sh(&format!("rm -r {CONTAINERD}"));
    }
    daemon.stop();
    for name in names {
        assert_eq!(programs(&scratch, &format!("--pod {name}")), name);
    }
}

#[test]
fn a_rollout_starts_no_new_series_and_otlp_has_the_pod() {
    needs!(root, "gcc", "curl");
    let (scratch, pyroscope, collector) =
        (Scratch::default(), Pyroscope::start(), Collector::start());
    let (cgroups, own) = ([1, 2].map(|number| systemd(number, "crio-")), systemd(9, "crio-"));
    // A released config may have this label. A pod's own namespace comes first.
    let settings =
        push_plainly(&scratch, &pyroscope).replace("region", "namespace") + &collector.section();
    // As in a pod, the daemon has a cgroup namespace, and the node's cgroups are mounted in it.
    let as_pod = format!(
        r#"echo $$ >{}/cgroup.procs; export FP_PROFILE_NODE_NAME=node-7
        exec unshare --cgroup "$0" daemon -v --config config.toml"#,
        own.0.display()
    );
    let daemon = start_daemon(&scratch, &settings, &as_pod);
    let pods = ["web-7d9f8b6c54-x2k4p", "web-fb8cc4d9-q7tzw"];
    for ((number, pod), cgroup) in (1..).zip(pods).zip(&cgroups) {
        of_crio(&scratch, number, ["shop", pod, "app"]);
        let _running = run_in(&scratch, cgroup, "a", 600.0);
        let resource = json!({
            "service.name": "web", "service.namespace": "shop", "process.title": "a",
            "k8s.namespace.name": "shop", "k8s.pod.name": pod, "k8s.container.name": "app",
            "k8s.node.name": "node-7", "host.name": "node-7", "namespace": "north",
            "k8s.cluster.name": "a", "k8s.pod.uid": format!("{UID}{number}"),
            "container.id": id(number), "systemd.unit.name": format!("crio-{}.scope", id(number)),
        });
        wait_until("the pod has arrived", || {
            collector.state().samples.iter().any(|it| it["resource"] == resource)
        });
    }
    let stored = daemon.samples_stored();
    wait_until("Pyroscope has both", || received(&pyroscope) >= stored);
    let state = pyroscope.state();
    let of_program =
        state.profiles.iter().map(|it| json!(it.labels)).filter(|it| it["process"] == "a");
    let expected = json!({
        "__name__": "process_cpu", "service_name": "web", "namespace": "shop", "container_name": "app",
        "host": "node-7", "k8s_cluster_name": "a", "process": "a", "verdict": "complete",
    });
    let complete = Vec::from_iter(of_program.filter(|labels| labels["verdict"] == "complete"));
    assert!(
        complete.len() >= 2 && complete.iter().all(|labels| *labels == expected),
        "{complete:?}"
    );
}
