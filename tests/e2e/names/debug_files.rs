//! Symbols and DWARF that are not where the code is.

use std::net::{TcpListener, TcpStream};

use fp_profile_tests::{Outcome, Running, Scratch, needs, wait_until};

use super::{assert_alpha, twins};

const SPLIT: &str = "objcopy --only-keep-debug alpha alpha.debug; strip alpha -o program";
const LINK: &str = "objcopy --add-gnu-debuglink=alpha.debug program";
const BUILD_ID: &str = "id=$(readelf -n alpha | sed -n 's|.*Build ID: ||p')";
const RUN: &str = "-F 999 -- ./program 0.7";

#[track_caller]
fn assert_has_dwarf(outcome: &Outcome) {
    assert_alpha(outcome);
    outcome.assert_share(95, |stack| stack.ends_with(";main;alpha;inlined_[i]"));
}

#[track_caller]
fn assert_nameless(outcome: &Outcome) {
    outcome.assert_share(98, |stack| stack.rsplit(';').next().unwrap().starts_with("program+0x"));
    outcome.assert_verdict("complete", 98);
}

#[test]
fn a_debug_link_is_followed_with_or_without_a_build_id() {
    needs!(root, "gcc");
    for (flags, place) in
        [("", "true"), ("-Wl,--build-id=none", "mkdir .debug; mv alpha.debug .debug")]
    {
        let scratch = twins(flags);
        scratch.sh(&format!("{SPLIT}; {LINK}; {place}"));
        assert_has_dwarf(&scratch.record(RUN));
    }
}

#[test]
fn a_debug_directory_may_have_build_id_folders_or_plain_copies() {
    needs!(root, "gcc");
    let scratch = twins("");
    scratch.sh(&format!(
        "{SPLIT}; {BUILD_ID}; install -D alpha.debug by-id/.build-id/${{id:0:2}}/${{id:2}}.debug
         install -D alpha copies/program"
    ));
    assert_nameless(&scratch.record(RUN));
    for directory in ["by-id", "copies"] {
        assert_has_dwarf(&scratch.record(&format!("--debug-dir {directory} {RUN}")));
    }
    scratch
        .run(&format!("profile --debug-dir missing {RUN}"))
        .failed(1, &["--debug-dir", "not a directory"]);
}

#[test]
fn compressed_sections_are_read() {
    needs!(root, "gcc");
    let scratch = twins("");
    for method in ["zlib", "zstd"] {
        scratch.sh(&format!("objcopy --compress-debug-sections={method} alpha program"));
        assert_has_dwarf(&scratch.record(RUN));
    }
}

#[test]
fn mini_debug_info_is_read() {
    needs!(root, "gcc", "xz");
    let scratch = twins("");
    scratch.sh(&format!("{SPLIT}; strip -g alpha.debug; xz alpha.debug; objcopy --add-section .gnu_debugdata=alpha.debug.xz program"));
    assert_alpha(&scratch.record(RUN));
}

#[test]
fn a_wrong_debug_file_lends_no_name() {
    needs!(root, "gcc");
    for flags in ["", "-Wl,--build-id=none"] {
        let scratch = twins(flags);
        scratch.sh(&format!("{SPLIT}; {LINK}"));
        for impostor in [
            "objcopy --only-keep-debug omega alpha.debug",
            "head -c 999 alpha > alpha.debug",
            "mkfifo alpha.debug",
        ] {
            scratch.sh(&format!("rm alpha.debug; {impostor}"));
            assert_nameless(&scratch.record(RUN));
        }
    }
}

#[test]
fn bad_dwarf_costs_only_its_own_detail() {
    needs!(root, "gcc");
    let scratch = twins("");
    scratch.sh(
        "yes junk | head -c 4096 > junk; objcopy --update-section .debug_info=junk alpha program",
    );
    let outcome = scratch.record(RUN);
    outcome.assert_share(98, |stack| stack.ends_with(";main;alpha"));
}

fn with_server(scratch: &Scratch, port: u16) -> Outcome {
    let settings = format!(
        "DEBUGINFOD_URLS=http://127.0.0.1:{port} no_proxy=127.0.0.1 DEBUGINFOD_TIMEOUT=3 XDG_CACHE_HOME=$PWD/cache"
    );
    scratch
        .run(&format!("unset DEBUGINFOD_CACHE_PATH; export {settings}; profile {RUN}"))
        .succeeded()
}

#[test]
fn debuginfod_serves_a_debug_file_and_the_cache_keeps_it() {
    needs!(root, "gcc", "debuginfod", "debuginfod-find");
    let scratch = twins("");
    let id = scratch
        .sh(&format!("{SPLIT}; mkdir served; mv alpha.debug served; {BUILD_ID}; echo -n $id"));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let serve = format!("exec debuginfod -p {port} -d index.sqlite -F served 2> server.log >&2");
    let server = Running::start(scratch.command("sh").args(["-c", &serve]));
    wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let ask = format!(
        "rm -rf probe; DEBUGINFOD_URLS=http://127.0.0.1:{port} no_proxy=127.0.0.1 DEBUGINFOD_CACHE_PATH=$PWD/probe \
         debuginfod-find debuginfo {id} || true"
    );
    wait_until("the server has the file", || !scratch.sh(&ask).is_empty());
    assert_has_dwarf(&with_server(&scratch, port));
    assert!(scratch.path(format!("cache/debuginfod_client/{id}/debuginfo")).is_file());
    drop(server);
    assert_has_dwarf(&with_server(&scratch, port));
}

#[test]
fn a_silent_debuginfod_server_is_given_up_on() {
    needs!(root, "gcc");
    let scratch = twins("");
    scratch.sh(SPLIT);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_nameless(&with_server(&scratch, silent.local_addr().unwrap().port()));
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_ok());
}
