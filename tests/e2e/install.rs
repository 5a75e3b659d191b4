//! Installing from a git URL and from each package.

use std::env::consts::ARCH;

use fp_profile_tests::{Scratch, needs, package};

fn assert_does_the_main_job(scratch: &Scratch, program: &str) {
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    scratch.sh(&format!("./chain 2 & {program} --pid $!"));
    assert!(scratch.read("flamegraph.svg").contains("<title>[truncated] ("));
}

#[test]
#[ignore = "builds everything again; `cargo xtask test --full` runs it"]
fn an_install_from_a_git_url_does_the_main_job() {
    needs!(root, "gcc", "git");
    let scratch = Scratch::default();
    let checkout = env!("CARGO_MANIFEST_DIR").strip_suffix("/tests").unwrap();
    scratch.sh(&format!(
        "'{}' install --locked --root . --git 'file://{checkout}' fp-profile",
        env!("CARGO")
    ));
    assert_does_the_main_job(&scratch, "bin/fp-profile");
}

#[test]
#[ignore = "needs the packages; `cargo xtask test --full` runs it"]
fn the_wheel_does_the_main_job_under_sudo() {
    needs!(root, "gcc", "python3", "sudo");
    let Some(wheel) = package(&format!("{ARCH}.whl")) else { return };
    let scratch = Scratch::default();
    scratch.sh(&format!(
        "python3 -m venv venv; venv/bin/pip install -q --no-index '{}'",
        wheel.display()
    ));
    assert_does_the_main_job(&scratch, r#". venv/bin/activate; sudo "$(which fp-profile)""#);
    scratch.sh("test -x venv/bin/fp-profile; venv/bin/pip uninstall -qy fp-profile; test ! -e venv/bin/fp-profile");
}

#[test]
#[ignore = "needs the packages; `cargo xtask test --full` runs it"]
fn the_tarball_does_the_main_job() {
    needs!(root, "gcc");
    let Some(tarball) = package(&format!("{ARCH}.tar.gz")) else { return };
    let scratch = Scratch::default();
    scratch.sh(&format!("tar -xf '{}' --strip-components 1", tarball.display()));
    assert_does_the_main_job(&scratch, "bin/fp-profile");
    scratch.sh("grep -x 'repair = true' share/fp-profile/config.toml");
}

/// The arm64 guest runs that binary.
#[test]
#[ignore = "needs the packages; `cargo xtask test --full` runs it"]
fn the_arm64_wheel_and_tarball_have_one_static_arm64_binary() {
    needs!("python3", "readelf");
    let Some((wheel, tarball)) = package("aarch64.whl").zip(package("aarch64.tar.gz")) else {
        return;
    };
    let headers = Scratch::default().sh(&format!(
        "python3 -m venv venv
        venv/bin/pip install -q --no-index --platform manylinux2014_aarch64 --no-deps --target site '{}'
        tar -xf '{}' --strip-components 1; cmp bin/fp-profile site/bin/fp-profile; readelf -hl bin/fp-profile",
        wheel.display(),
        tarball.display()
    ));
    assert!(headers.contains("AArch64") && !headers.contains("INTERP"), "{headers}");
}
