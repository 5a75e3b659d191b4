//! `--unit`. These run only in the systemd guest.

use std::fs;

use fp_profile_tests::wait_until;

use crate::checks::Checks;
use crate::machine::{Machine, QUICK, WHILE};

/// Starts the workload `name` as the service of that name.
fn start_unit(machine: &Machine, name: &str) {
    let run = format!("systemd-run --service-type=exec --unit={name} /workloads/{name} 600");
    // Exit status 5 says that it has been stopped and forgotten already.
    machine.change(&run, &format!("systemctl stop {name} 2>/dev/null || [ $? = 5 ]"));
}

fn let_run(name: &str) {
    let used = || {
        let stat =
            fs::read_to_string(format!("/sys/fs/cgroup/system.slice/{name}.service/cpu.stat"));
        stat.unwrap().split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1e6
    };
    let goal = used() + WHILE;
    wait_until("the unit has run", || used() >= goal);
}

#[test]
fn a_running_unit_shows_alone_until_it_stops() {
    let machine = Machine::enter();
    start_unit(&machine, "alpha");
    start_unit(&machine, "beta");
    let profiler = machine.start_recording(&format!("{QUICK} --unit alpha"));
    let_run("alpha");
    machine.sh("systemctl stop alpha");
    let outcome = profiler.finish().succeeded();
    outcome.assert_shows("alpha");
    outcome.assert_only(&["alpha"]);
}

#[test]
fn a_slice_shows_units_that_start_later() {
    let machine = Machine::enter();
    let profiler = machine.start_recording(&format!("{QUICK} --unit system.slice"));
    start_unit(&machine, "beta");
    let_run("beta");
    profiler.interrupt().assert_shows("beta");
}

#[test]
fn a_stopped_unit_and_an_unknown_one_are_told_apart() {
    let machine = Machine::enter();
    let file = "/run/systemd/system/resting.service";
    let write = format!("printf '[Service]\\nExecStart=/workloads/alpha 1\\n' >{file}");
    machine.change(&format!("mkdir -p /run/systemd/system; {write}"), &format!("rm {file}"));
    machine.run("profile --unit resting").failed(1, &["not running", "systemctl status resting"]);
    machine.run("profile --unit nonesuch").failed(1, &["no such unit: nonesuch", "list-units"]);
}
