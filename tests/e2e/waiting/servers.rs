//! Real servers, each with one planted wait among many idle ones. `workloads/servers/serve.sh` runs them.

use std::process::Stdio;

use fp_profile_tests::{Outcome, Running, Scratch, needs, peer, wait_until, workload};
use serde_json::Value;

use super::table;

/// Ends the server and its load, which killing the script would leave behind.
struct Server(Running);

impl Drop for Server {
    fn drop(&mut self) {
        // `wait` closes the script's stdin first.
        let _ = self.0.0.wait();
    }
}

/// Returns the first row of the JSON summary, which must be the table's too.
#[track_caller]
fn first_wait(kind: &str, function: &str, reason: &str) -> Option<Value> {
    let python = peer("gunicorn")?.with_file_name("python");
    let (scratch, name) = (Scratch::default(), format!("{kind}{}", std::process::id()));
    let mut command = scratch.command(workload("servers/serve.sh"));
    command.args([kind, &name]).env("SERVER_PYTHON", python).stdin(Stdio::piped());
    let server = Server(Running::start(&mut command));
    wait_until("the load has begun", || {
        assert!(!server.0.has_exited(), "the server has not started");
        scratch.path("ready").exists()
    });
    let outcome = scratch.record(&format!("--wall -d 3 --name {name}"));
    println!("{}", outcome.stderr);
    let (first, rows) = (&outcome.summary["waits"][0], table(&outcome, "Longest waits"));
    assert!(first["function"].as_str().unwrap().contains(function), "{outcome}");
    assert!(first["reason"] == reason && first["own"] == true, "{outcome}");
    assert!(rows[0].contains(function), "{outcome}");
    assert_idle_waits_take_one_line(&outcome, &rows);
    Some(first.clone())
}

#[track_caller]
fn assert_idle_waits_take_one_line(outcome: &Outcome, rows: &[&str]) {
    let waits = outcome.summary["waits"].as_array().unwrap();
    assert!(waits.iter().filter(|wait| wait["idle"] == true).count() > 1, "{outcome}");
    assert_eq!(rows.iter().filter(|row| row.contains("  idle  ")).count(), 1, "{outcome}");
}

#[test]
#[ignore = "a real server; `cargo xtask test --full` runs it"]
fn a_stripped_go_service_leads_with_its_stuck_channel() {
    needs!(root, "go");
    first_wait("go", "main.(*Bus).publish", "channel");
}

#[test]
#[ignore = "a real server; `cargo xtask test --full` runs it"]
fn fastapi_leads_with_its_query() {
    needs!(root);
    first_wait("fastapi", "load_orders", "await");
}

#[test]
#[ignore = "a real server; `cargo xtask test --full` runs it"]
fn django_leads_with_its_call_of_another_service() {
    needs!(root);
    first_wait("django", "fetch_rate", "poll");
}

#[test]
#[ignore = "a real server; `cargo xtask test --full` runs it"]
fn jetty_leads_with_its_contended_monitor() {
    needs!(root, "javac");
    let Some(wait) = first_wait("jetty", "Stock.reserve", "lock") else { return };
    assert_eq!(wait["ended_by"]["function"], wait["function"], "{wait}");
}

#[test]
#[ignore = "a real server; `cargo xtask test --full` runs it"]
fn postgres_leads_with_its_row_lock() {
    needs!(root);
    let Some(wait) = first_wait("postgres", "ProcSleep", "lock") else { return };
    assert_eq!(wait["ended_by"]["process"], wait["process"], "{wait}");
    assert!(wait["ended_by"]["function"].is_string(), "{wait}");
}
