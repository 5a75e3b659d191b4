//! The order of the waits, on stacks of the shapes that servers have.

use std::time::Duration;

use super::*;
use crate::profile::{Labels, Origin, Role, SampleKey, Stack, Verdict};

/// Each line is `FRAMES REASON THREADS [LABEL=VALUE...]`. A frame that starts with `+` is own.
fn profile_of(lines: &str) -> Profile {
    let mut profile = Profile::default();
    (profile.frequency_hz, profile.duration) = (100, Duration::from_secs(1));
    for line in lines.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let frames = words[0].split(';').map(|name| {
            let origin = if name.starts_with('+') { Origin::Program } else { Origin::Library };
            Frame { origin: Some(origin), ..Frame::new(Role::Native, name.trim_start_matches('+')) }
        });
        let frames = [Frame::new(Role::Process, "app")].into_iter().chain(frames);
        let frames = Vec::from_iter(frames.map(|frame| profile.intern(frame)));
        let labels = words[3..].iter().map(|it| it.split_once('=').unwrap_or((it, label::TRUE)));
        let labels = Labels::from_iter(labels.map(|(key, value)| (key.to_owned(), value.into())));
        let key = SampleKey {
            stack: profile.intern_stack(Stack { verdict: Verdict::Complete, frames: &frames }),
            labels: profile.intern_labels(&labels),
            pid: None,
            state: State::of_name(words[1]),
        };
        profile.add(key, (100.0 * words[2].parse::<f64>().unwrap()) as u64);
    }
    profile
}

fn rows_of(profile: &Profile) -> Vec<WaitRow<'_>> {
    by_function(profile, &Names::of(&[], true), &OwnRule::default())
}

/// Each row's function and callers. An idle one is in brackets.
fn order(lines: &str) -> String {
    let row = |row: WaitRow<'_>| {
        let text = [Vec::from_iter(row.place.function), row.callers].concat().join("<");
        if row.idle { format!("({text})") } else { text }
    };
    Vec::from_iter(rows_of(&profile_of(lines)).into_iter().map(row)).join(" ")
}

#[test]
fn a_handler_leads_its_servers_pool_connections_and_main() {
    let lines = "runtime.goexit;+main.mail;runtime.chanrecv2 channel 16
        runtime.goexit;net/http.(*conn).serve;bufio.(*Reader).Peek;+main.Conn.Read;net.Read network 50
        runtime.main;+main.main;net/http.Serve;internal/poll.(*FD).Accept network 1
        runtime.goexit;runtime.bgsweep condition 2
        runtime.goexit;net/http.(*conn).serve;+main.publish;runtime.chansend1 channel 0.5";
    let idle = "(main.Conn.Read) (runtime.bgsweep) (main.main)";
    assert_eq!(order(lines), format!("main.publish main.mail {idle}"));
}

#[test]
fn a_thread_that_never_ran_is_not_idle_for_that() {
    let lines = "+main;sleep sleep 1
        start_thread;+work;+pop;pthread_cond_wait condition 50 never_ran
        start_thread;+fetch;read network 1 never_ran
        start_thread;+flush;pthread_mutex_lock lock 1 never_ran
        start_thread;compress lock 9 never_ran";
    assert_eq!(order(lines), "flush fetch pop main compress");
}

#[test]
fn work_leads_a_pool_in_use_and_a_brief_wait_leads_nothing() {
    let lines = "start_thread;+work;+pop;pthread_cond_wait condition 7
        start_thread;+work;+log;pthread_mutex_lock lock 0.02
        start_thread;+work;+handle;usleep sleep 0.3
        start_thread;+sweep;sleep sleep 1
        +main;pthread_join condition 1";
    assert_eq!(order(lines), "handle pop sweep log (main)");
}

#[test]
fn threads_whose_server_does_not_answer_lead_a_busy_poller() {
    let lines = "start_thread;+consume;+next;pthread_cond_timedwait condition 1
        start_thread;+job;+query;recv network 4 never_ran waits_on=127.0.0.1:5432";
    assert_eq!(order(lines), "query next");
}

#[test]
fn a_request_in_a_library_is_not_idle() {
    let lines = "runtime.goexit;+main.sweep;time.Sleep sleep 1
        runtime.goexit;net/http.(*conn).serve;net/http.serverHandler.ServeHTTP;runtime.selectgo channel 5
        start_thread;fetch poll 4 waits_on=[::1]:80
        start_thread;listen poll 3";
    assert_eq!(order(lines), "main.sweep net/http.serverHandler.ServeHTTP fetch (listen)");
}

#[test]
fn a_waker_is_not_paired_with_the_object_of_another() {
    let profile = profile_of(
        "+get;read pipe 2 waits_on=a ended_by_process=one
        +get;read pipe 2 waits_on=a ended_by_process=two
        +get;read pipe 3 waits_on=b ended_by_process=three",
    );
    let row = &rows_of(&profile)[0];
    assert_eq!((row.on, row.on_samples), (Some("a"), 400));
    assert_eq!(row.ended_by.as_ref().map(|it| it.samples), Some(200));
}

#[test]
fn callers_divide_a_function_and_recursion_does_not() {
    let lines = "+main;+sell;+query;+send;read network 2
        +main;+sell;+sell;+query;+send;+send;read network 2
        +main;+audit;+query;+send;read network 1";
    assert_eq!(order(lines), "send<sell send<audit");
}

#[test]
fn a_program_without_own_code_is_not_taken_for_idle() {
    assert_eq!(order("ruby_run;rb_thread_wait;poll poll 1"), "poll");
    assert_eq!(order("uv_run;uv__io_poll poll 1"), "(uv__io_poll)");
}

#[test]
fn a_row_names_what_most_of_it_is_on_and_who_ended_most() {
    let profile = profile_of(
        "+ask;read network 3 waits_on=a ended_by_process=db ended_by_function=reply
        +ask;read network 1 waits_on=b ended_by_process=db
        +ask;read network 1
        +tell;write network 1 waits_on=a
        +tell;write network 1 waits_on=b",
    );
    let rows = serde_json::to_value(rows_of(&profile)).unwrap();
    let waker = serde_json::json!({"process": "db", "function": "reply", "samples": 300});
    assert_eq!((&rows[0]["samples"], &rows[0]["on"]), (&500.into(), &"a".into()));
    assert_eq!(rows[0]["ended_by"], waker);
    assert!(rows[1]["own"] == true && rows[1]["on"].is_null() && rows[1]["ended_by"].is_null());
}
