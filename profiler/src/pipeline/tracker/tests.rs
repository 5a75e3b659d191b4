//! Replays events on a simulated machine, and checks which process each sample is given.

use super::simulation::{Simulation, TICK_NS};
use super::*;
use crate::target::Selection;
use crate::text::file_name;

const SERVER: u32 = 1 << 28;
const CHILD: u32 = SERVER + 1;
const STRANGER: u32 = SERVER + 2;

struct Replay {
    tracker: Tracker,
    machine: Simulation,
}

impl Replay {
    /// Adopts `SERVER`, which runs with `server` mapped. `STRANGER` runs too, and is not adopted.
    fn start(target: Target, spec: &SamplingSpec) -> (Self, Simulation, Applied) {
        let mut machine = Simulation::new(target);
        machine.unobserved(|| {
            for (pid, name) in [(SERVER, "server"), (STRANGER, "stranger")] {
                machine.exec(pid, name);
                machine.map(pid, 0x1000, name);
            }
        });
        let mut tracker = Tracker::new(spec, Box::new(machine.clone()));
        let adopted = tracker.adopt([SERVER].into(), &mut machine);
        (Self { tracker, machine: machine.clone() }, machine, adopted)
    }

    fn of_server(spec: &SamplingSpec) -> (Self, Simulation) {
        let (replay, machine, _) = Self::start(Target::Selected(Selection::default()), spec);
        (replay, machine)
    }

    fn poll(&mut self, take: Take) -> Polled {
        self.tracker.poll(take, Then::GoOn, &mut self.machine).unwrap()
    }

    /// Each new sample's process, as [`describe`] gives it.
    fn sampled(&mut self) -> Vec<String> {
        self.poll(Take::Samples).batch.samples.iter().map(|(_, it)| describe(it)).collect()
    }

    /// The command line that each new sample is labelled with.
    fn titled(&mut self, take: Take) -> Vec<String> {
        let samples = self.poll(take).batch.samples.into_iter();
        samples
            .map(|(it, process)| it.title.or(process.command_line.clone()).unwrap().to_string())
            .collect()
    }

    /// Each new sample's weight and process.
    fn weighed(&mut self, take: Take) -> Vec<String> {
        let samples = self.poll(take).batch.samples.into_iter();
        samples.map(|(sample, it)| format!("{} {}", sample.weight(), describe(&it))).collect()
    }
}

fn cpu() -> SamplingSpec {
    SamplingSpec::at_frequency((1_000_000_000 / TICK_NS) as u32)
}

fn wall() -> SamplingSpec {
    SamplingSpec { waits: true, ..cpu() }
}

/// `NAME: FILE FILE...`, with `?` for a process that is not known.
fn describe(process: &Snapshot) -> String {
    let files = process.files().map(|it| format!(" {}", file_name(&it.shown_path)));
    format!("{}:{}", process.name.as_deref().unwrap_or("?"), String::from_iter(files))
}

/// In order of pid: the process or `exited`, and whether it wants unwind tables.
fn told(mut updates: Vec<ProcessUpdate>) -> Vec<(String, bool)> {
    updates.sort_by_key(|update| update.pid);
    let state = |it: &ProcessUpdate| it.process.as_deref().map_or("exited".into(), describe);
    updates.iter().map(|update| (state(update), update.wants_tables)).collect()
}

#[test]
fn each_sample_gets_the_mappings_of_its_time() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    machine.fork(SERVER, CHILD);
    machine.sample(CHILD);
    machine.exec(CHILD, "job");
    machine.sample(CHILD);
    machine.map(CHILD, 0x1000, "first.so");
    machine.sample(CHILD);
    machine.map(CHILD, 0x1000, "second.so");
    machine.sample(CHILD);
    machine.exit(CHILD);
    machine.sample(SERVER);
    machine.sample(IDLE_TASK);
    assert_eq!(
        replay.sampled(),
        ["server: server", "job:", "job: first.so", "job: second.so", "server: server", "swapper:"]
    );
    assert_eq!(Vec::from_iter(replay.tracker.living_pids()), [SERVER]);
}

#[test]
fn the_walkers_hear_each_change_once_and_only_of_tracked_processes() {
    let (mut replay, mut machine) = Replay::of_server(&cpu());
    machine.fork(SERVER, CHILD);
    machine.exec(CHILD, "job");
    machine.map(CHILD, 0x1000, "job");
    machine.exec(STRANGER, "other");
    let applied = replay.tracker.apply_changes(&mut machine);
    assert_eq!(told(applied.updates), [("job: job".into(), true)]);
    assert_eq!(applied.started, [CHILD, STRANGER]);

    machine.sample(CHILD);
    assert_eq!(told(replay.poll(Take::Samples).updates), []);
    machine.exit(CHILD);
    assert_eq!(told(replay.poll(Take::Samples).updates), [("exited".into(), true)]);
}

#[test]
fn a_mapping_and_its_sample_that_come_during_a_poll_stay_together() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    machine.after_records_are_read(|machine| {
        machine.map(SERVER, 0x1000, "new.so");
        machine.sample(SERVER);
    });
    assert_eq!([replay.sampled(), replay.sampled()].concat(), ["server: new.so"]);
}

#[test]
fn a_sample_that_arrives_late_still_finds_its_exited_process() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    let taken = machine.pass(1);
    machine.exit(SERVER);
    replay.sampled();
    machine.sample_from(taken, SERVER);
    machine.pass(SAMPLE_LATENCY_NS / TICK_NS);
    assert_eq!(replay.sampled(), ["server: server"]);
    // Now the process is forgotten.
    machine.sample_from(taken, SERVER);
    assert_eq!(replay.sampled(), ["?:"]);
}

#[test]
fn a_reused_pid_keeps_its_two_processes_apart() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    for name in ["first", "second"] {
        machine.fork(SERVER, CHILD);
        machine.exec(CHILD, name);
        machine.map(CHILD, 0x1000, name);
        machine.sample(CHILD);
        machine.exit(CHILD);
    }
    assert_eq!(replay.sampled(), ["first: first", "second: second"]);
}

#[test]
fn a_stranger_that_reuses_a_pid_lends_nothing_to_earlier_samples() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    machine.sample(SERVER);
    machine.exit(SERVER);
    machine.fork(STRANGER, SERVER);
    assert_eq!(replay.sampled(), ["server: server"]);
}

#[test]
fn a_launched_command_has_no_samples_from_before_its_exec() {
    let (mut replay, mut machine, _) = Replay::start(Target::Command, &wall());
    replay.poll(Take::OpenTime);
    machine.fork(STRANGER, CHILD);
    machine.sample(CHILD);
    machine.fall_asleep(CHILD);
    machine.pass(5);
    machine.wake(CHILD);
    machine.exec(CHILD, "shell");
    machine.sample(CHILD);
    machine.pass(1);
    let launched = replay.tracker.adopt_launched(CHILD, &mut machine);
    assert_eq!(told(launched.updates), [("shell:".into(), true)]);
    machine.exec(CHILD, "job");
    machine.sample(CHILD);
    assert_eq!(replay.sampled(), ["shell:", "job:"]);
}

#[test]
fn a_mapping_that_changed_unobserved_is_trusted_only_before_and_after_the_gap() {
    for is_hotplug in [false, true] {
        let (mut replay, machine) = Replay::of_server(&cpu());
        machine.map(SERVER, 0x2000, "old.so");
        machine.sample(SERVER);
        let gap = || {
            machine.map(SERVER, 0x2000, "new.so");
            machine.sample(SERVER);
        };
        if is_hotplug {
            machine.on_a_new_cpu(gap)
        } else {
            machine.losing_records(gap)
        }
        let Polled { updates, batch, .. } = replay.poll(Take::Samples);
        let sampled = Vec::from_iter(batch.samples.iter().map(|(_, it)| describe(it)));
        assert_eq!(sampled, ["server: server old.so", "server: server"]);
        assert_eq!(told(updates), [("server: server new.so".into(), true)]);
        machine.sample(SERVER);
        assert_eq!(replay.sampled(), ["server: server new.so"]);
    }
}

#[test]
fn a_missed_exit_is_noticed() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    machine.losing_records(|| machine.exit(SERVER));
    assert_eq!(told(replay.poll(Take::Samples).updates), [("exited".into(), true)]);
}

#[test]
fn a_process_that_was_moved_into_the_target_is_adopted_at_its_first_sample() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    machine.sample(STRANGER);
    assert_eq!(replay.sampled(), ["stranger: stranger"]);
}

#[test]
fn what_proc_shows_is_not_given_to_a_sample_from_before_an_exec() {
    let (mut replay, machine) = Replay::of_server(&cpu());
    machine.sample(STRANGER);
    machine.after_records_are_read(|machine| {
        machine.exec(STRANGER, "job");
        machine.map(STRANGER, 0x1000, "job");
    });
    assert_eq!(replay.sampled(), ["?:"]);
    machine.sample(STRANGER);
    assert_eq!(replay.sampled(), ["job: job"]);
}

#[test]
fn a_sleeping_process_of_the_host_gets_tables_after_its_first_sample() {
    let (mut replay, machine, adopted) = Replay::start(Target::Host, &cpu());
    assert_eq!(told(adopted.updates), [("server: server".into(), false)]);
    machine.map(SERVER, 0x1000, "new.so");
    machine.exec(STRANGER, "job");
    assert_eq!(
        told(replay.poll(Take::Samples).updates),
        [("server: new.so".into(), false), ("job:".into(), true)]
    );
    for expected in [vec![("server: new.so".into(), true)], vec![]] {
        machine.sample(SERVER);
        assert_eq!(told(replay.poll(Take::Samples).updates), expected);
    }
}

#[test]
fn a_sleeping_process_gets_tables_at_once_if_its_waits_are_sampled() {
    let (.., adopted) = Replay::start(Target::Host, &wall());
    assert_eq!(told(adopted.updates), [("server: server".into(), true)]);
}

#[test]
fn a_process_that_is_no_longer_wanted_leaves_the_walkers() {
    let (mut replay, mut machine) = Replay::of_server(&cpu());
    machine.fork(SERVER, CHILD);
    replay.sampled();
    let retained = replay.tracker.retain(&[CHILD].into(), &mut machine);
    assert_eq!(told(retained.updates), [("exited".into(), true)]);
    assert_eq!(Vec::from_iter(replay.tracker.living_pids()), [CHILD]);
}

#[test]
fn a_command_line_is_read_only_on_request_and_before_its_process_exits() {
    for (by_process, expected) in [(true, Some("job --flag")), (false, None)] {
        let (mut replay, mut machine) = Replay::of_server(&SamplingSpec { by_process, ..cpu() });
        machine.fork(SERVER, CHILD);
        machine.exec(CHILD, "job");
        replay.tracker.apply_changes(&mut machine);
        machine.sample(CHILD);
        machine.exit(CHILD);
        let samples = replay.poll(Take::Samples).batch.samples;
        assert_eq!(samples[0].1.command_line.as_deref(), expected);
    }
}

#[test]
fn each_sample_has_the_title_of_its_time_though_every_poll_finds_another() {
    let (mut replay, machine) = Replay::of_server(&SamplingSpec { by_process: true, ..cpu() });
    for _ in 0..2 {
        for title in ["db: ann SELECT", "db: ann UPDATE"] {
            machine.retitle(SERVER, title);
            machine.sample_with_title(SERVER);
        }
        machine.sample(SERVER);
        machine.retitle(SERVER, "db: ann idle");
        assert_eq!(replay.titled(Take::Samples), ["db: ann SELECT", "db: ann UPDATE", "db: ann …"]);
    }
    machine.sample_with_title(SERVER);
    machine.exec(SERVER, "job");
    machine.sample(SERVER);
    assert_eq!(replay.titled(Take::Samples), ["db: ann idle", "job --flag"]);
}

#[test]
fn a_title_with_a_counter_gives_few_labels_and_no_false_one() {
    let (mut replay, machine) = Replay::of_server(&SamplingSpec { by_process: true, ..cpu() });
    let titles = Vec::from_iter((0..1000).map(|count| format!("sender: at {count}")));
    for title in &titles {
        machine.retitle(SERVER, title);
        machine.sample_with_title(SERVER);
    }
    let labels = replay.titled(Take::Samples);
    assert!(labels.iter().zip(&titles).all(|(it, title)| it == title || it == "sender: at …"));
    assert_eq!(BTreeSet::from_iter(labels).len(), 65);
}

#[test]
fn samples_without_a_title_keep_only_the_words_that_have_not_changed() {
    let (mut replay, machine) = Replay::of_server(&SamplingSpec { by_process: true, ..cpu() });
    let steps = [("db: SELECT", "db: SELECT"), ("db: UPDATE", "db: …"), ("db: SELECT", "db: …")];
    for (title, label) in steps {
        machine.retitle(SERVER, title);
        machine.sample(SERVER);
        assert_eq!(replay.titled(Take::Samples), [label]);
    }
}

#[test]
fn a_listed_wait_has_the_title_that_its_process_sleeps_under() {
    let (mut replay, machine) = Replay::of_server(&SamplingSpec { by_process: true, ..wall() });
    replay.poll(Take::OpenTime);
    machine.retitle(SERVER, "db: SELECT");
    machine.sample_with_title(SERVER);
    assert_eq!(replay.titled(Take::Samples), ["db: SELECT"]);
    machine.retitle(SERVER, "db: idle");
    machine.fall_asleep(SERVER);
    machine.pass(9);
    assert_eq!(replay.titled(Take::OpenTime), ["db: idle"]);
}

#[test]
fn a_wait_counts_each_tick_once_and_keeps_the_mappings_of_its_stack() {
    let (mut replay, machine) = Replay::of_server(&wall());
    machine.fall_asleep(SERVER);
    machine.pass(7);
    assert_eq!(replay.weighed(Take::OpenTime), [""; 0], "no time before the first window counts");
    machine.map(SERVER, 0x1000, "new.so");
    machine.pass(99);
    assert_eq!(replay.weighed(Take::OpenStacks), [""; 0]);
    assert_eq!(replay.weighed(Take::OpenTime), ["100 server: server"]);
    machine.pass(30);
    machine.wake(SERVER);
    assert_eq!(replay.weighed(Take::Samples), ["30 server: new.so"]);
    assert_eq!(replay.weighed(Take::OpenTime), [""; 0]);
    assert_eq!(replay.tracker.take_wait_losses().stackless, 0);
}

#[test]
fn stacks_that_were_walked_before_their_tables_came_are_listed_again() {
    let (mut replay, mut machine) = Replay::of_server(&wall());
    let now = replay.poll(Take::OpenTime).time;
    assert!(!replay.tracker.is_listing_due(now, true));
    machine.map(SERVER, 0x2000, "new.so");
    replay.tracker.apply_changes(&mut machine);
    assert!(replay.tracker.is_listing_due(now, true) && !replay.tracker.is_listing_due(now, false));
    let now = replay.poll(Take::OpenStacks).time;
    assert!(!replay.tracker.is_listing_due(now, true));
    assert!(replay.tracker.is_listing_due(machine.pass(1), true), "as a precaution");
}
