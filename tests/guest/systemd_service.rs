//! The package and its unit, with Debian's default sysctls. These run only in the systemd guest.

use std::path::Path;

use fp_profile_tests::{Outcome, wait_until};

use crate::checks::{Checks, FEWEST_SAMPLES};
use crate::machine::Machine;

fn report(machine: &Machine) -> Outcome {
    machine.run(
        "fp-profile report --since 5m --unit shop -o out.svg -o out.folded --summary summary.json",
    )
}

fn property(machine: &Machine, name: &str) -> String {
    machine.sh(&format!("systemctl show fp-profile --value -p {name}")).trim().into()
}

#[test]
fn the_package_installs_profiles_upgrades_and_goes() {
    let machine = Machine::enter();
    assert_eq!(machine.sh("cat /proc/sys/kernel/perf_event_paranoid"), "3\n");
    machine.change(
        "mv /usr/bin/fp-profile /usr/bin/unpackaged",
        "mv /usr/bin/unpackaged /usr/bin/fp-profile",
    );
    machine.sh("mkdir -p /var/lib/dpkg; touch /var/lib/dpkg/status; dpkg -i /fp-profile.deb");
    assert_eq!(
        property(&machine, "SubState"),
        "running",
        "{}",
        machine.sh("journalctl -u fp-profile")
    );
    assert_eq!(property(&machine, "UnitFileState"), "enabled");
    machine.sh("grep -x 'repair = true' /etc/fp-profile/config.toml");

    // Or the `host` label would keep the name that the machine had when the service started.
    let namespace = |pid: &str| machine.sh(&format!("readlink /proc/{pid}/ns/uts"));
    assert_eq!(namespace(&property(&machine, "MainPID")), namespace("1"));

    // Another user's private program, which also works in the kernel.
    machine.sh("cp /workloads/alpha .; chown tester alpha; chmod 700 alpha");
    let run = "systemd-run --service-type=exec --uid=tester --unit=shop $PWD/alpha 600";
    machine.change(run, "systemctl stop shop");
    wait_until("the history has the unit", || {
        report(&machine).count(|stack| stack.ends_with(";in_alpha")) >= 10 * FEWEST_SAMPLES
    });
    let outcome = report(&machine).succeeded();
    outcome.assert_shows("alpha");
    assert!(machine.read("out.svg").contains("in_alpha"));
    let everything = machine.run("fp-profile report -o out.folded --summary summary.json");
    assert!(everything.in_kernel(|name| name == "do_syscall_64") > 0, "{everything}");
    let as_tester = "setpriv --reuid=1000 --regid=1000 --clear-groups fp-profile report";
    machine.run(as_tester).failed(1, &["no permission", "sudo"]);

    machine.sh("echo 'frequency = 29' >>/etc/fp-profile/config.toml; systemctl reload fp-profile");
    wait_until("it has reloaded", || machine.sh("journalctl -u fp-profile").contains("at 29 Hz"));
    for renewal in ["systemctl restart fp-profile", "dpkg -i /fp-profile.deb"] {
        let before = property(&machine, "MainPID");
        machine.sh(renewal);
        assert_eq!(property(&machine, "SubState"), "running");
        assert_ne!(property(&machine, "MainPID"), before);
    }
    machine.sh("grep -x 'frequency = 29' /etc/fp-profile/config.toml; systemctl stop fp-profile");
    assert_eq!([property(&machine, "Result"), property(&machine, "NRestarts")], ["success", "0"]);
    assert!(report(&machine).succeeded().samples() > outcome.samples());
    // The package's scripts run Perl, which gets a note if it is sampled.
    assert_eq!(machine.sh("journalctl -q -u fp-profile -p warning | sed '/ is Perl, /d'"), "");
    print!(
        "{}",
        machine.sh("systemd-analyze security --threshold=50 fp-profile >score; tail -n1 score")
    );

    machine.sh("systemctl start fp-profile; dpkg --remove fp-profile");
    assert_eq!(
        [property(&machine, "LoadState"), property(&machine, "MainPID")],
        ["not-found", "0"]
    );
    assert!(Path::new("/var/lib/fp-profile/FORMAT").exists());
    machine.sh("dpkg --purge fp-profile");
    assert_eq!(machine.sh("find /etc /usr /var/lib -name '*fp-profile*'"), "");
}

#[test]
fn the_upgrade_from_the_release_keeps_its_store_and_its_config() {
    let machine = Machine::enter();
    machine.change(
        "mv /usr/bin/fp-profile /usr/bin/unpackaged",
        "mv /usr/bin/unpackaged /usr/bin/fp-profile",
    );
    machine.sh("mkdir -p /var/lib/dpkg; touch /var/lib/dpkg/status; dpkg -i /released.deb");
    let spin = |name: &str| {
        machine.sh(&format!("systemd-run --service-type=exec --unit=shop /workloads/{name} 600"));
        let spins = |stack: &str| stack.ends_with(&format!(";in_{name}"));
        wait_until("the history has it", || report(&machine).count(spins) >= FEWEST_SAMPLES);
        machine.sh("systemctl stop shop");
    };
    let of_alpha =
        || machine.sh("fp-profile report --unit shop --comm alpha -o out.folded; sort out.folded");
    spin("alpha");
    machine.sh("systemctl restart fp-profile");
    let (history, config) = (of_alpha(), machine.sh("cat /etc/fp-profile/config.toml"));

    let version = || machine.sh("fp-profile --version");
    assert!(!version().contains(env!("CARGO_PKG_VERSION")), "raise the version after a release");
    machine.sh("dpkg --refuse-downgrade --skip-same-version -i /fp-profile.deb </dev/null");
    assert!(version().contains(env!("CARGO_PKG_VERSION")));
    spin("beta");
    assert_eq!((of_alpha(), machine.sh("cat /etc/fp-profile/config.toml")), (history, config));
    machine.sh("dpkg --purge fp-profile");
    assert_eq!(machine.sh("find /etc /usr /var/lib -name '*fp-profile*'"), "");
}

#[test]
fn a_configured_unit_is_followed_through_a_restart() {
    let machine = Machine::enter();
    machine.sh("printf 'store = \"store\"\\nwindow = \"1s\"\\nfrequency = 99\\nunits = [\"shop\"]' >config.toml");
    let _daemon = machine.start("exec fp-profile daemon --config config.toml 2>log");
    let report = || {
        machine.run("$BIN report --store store --unit shop -o out.folded --summary summary.json")
    };
    for name in ["alpha", "beta"] {
        machine.sh(&format!("systemd-run --service-type=exec --unit=shop /workloads/{name} 600"));
        wait_until("the history has the unit", || {
            report().count(|stack| stack.ends_with(&format!(";in_{name}"))) >= FEWEST_SAMPLES
        });
        machine.sh("systemctl stop shop");
    }
}
