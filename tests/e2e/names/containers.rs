//! Targets with their own root, while the host has another file at the same path.

use fp_profile_tests::{Scratch, needs};

use super::{assert_alpha, attach, start, twins};

/// `$PWD/program` is omega on the host and alpha under `root/`, stripped, with its debug file there.
fn image() -> Scratch {
    let scratch = twins("-static");
    scratch.sh("cp omega program
         id=$(readelf -n alpha | sed -n 's|.*Build ID: \\(..\\)|\\1/|p')
         debug=root/usr/lib/debug/.build-id/$id.debug
         mkdir -p root$PWD root/old root/symbols $(dirname $debug)
         objcopy --only-keep-debug alpha root/symbols/alpha
         ln -s /symbols/alpha $debug
         strip alpha -o root$PWD/program");
    scratch
}

const CHROOT: &str = "chroot root $PWD/program";
const CONTAINER: &str = r#"unshare --mount --pid --fork --kill-child sh -c 'mount --bind root root; cd root; pivot_root . old; exec "$0" "$1"' $PWD/program"#;

#[test]
fn a_launched_container_is_named_from_its_own_files() {
    needs!(root, "gcc", "unshare", "pivot_root");
    let scratch = image();
    for enter in [CHROOT, CONTAINER] {
        assert_alpha(&scratch.record(&format!("-F 999 -- {enter} 1.5")));
    }
}

#[test]
fn a_running_chroot_is_named_from_its_own_files() {
    needs!(root, "gcc");
    let scratch = image();
    assert_alpha(&attach(&scratch, &start(&scratch, &format!("{CHROOT} 60")), ""));
}

#[test]
fn a_running_container_is_named_from_its_own_files() {
    needs!(root, "gcc", "unshare", "pivot_root", "pgrep");
    let scratch = image();
    let runtime = fp_profile_tests::Running::start(
        scratch.command("bash").args(["-c", &format!("exec {CONTAINER} 60")]),
    );
    let find = format!("pgrep -P {} -x program || true", runtime.pid());
    fp_profile_tests::wait_until("the container runs", || !scratch.sh(&find).is_empty());
    assert_alpha(&scratch.record(&format!("-F 999 -d 1 -p {}", scratch.sh(&find).trim())));
}

#[test]
fn programs_that_are_gone_at_once_are_found_in_the_root_of_their_parent() {
    needs!(root, "gcc", "unshare");
    let scratch = Scratch::default();
    // The shell's own files are known from outside. Its mounts go with it, so it works on for a while.
    scratch.sh(r#"echo 'int main(void) { for (volatile int i = 0; i < 200000; i++); }' >brief.c
        gcc -static brief.c -o brief; mkdir private
        echo 'mount -t tmpfs none private; for n in $(seq 50); do cp brief private/p$n; done
              for n in $(seq 50); do private/p$n; done; seq 50000000 >/dev/null' >inside
        echo 'mount --version; unshare --version; seq 1; cp --version; unshare --mount sh -e inside' >both"#);
    let outcome = scratch.record("-F 4999 --no-kernel -- sh -e both");
    assert!(
        outcome.count(|stack| stack.starts_with('p') && stack.ends_with(";main")) > 0,
        "{outcome}"
    );
    assert_eq!(outcome.count(|stack| stack.contains(";[p")), 0, "{outcome}");
}
