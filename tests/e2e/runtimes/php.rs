//! PHP in the CLI: names, lines, shares, and the versions that are refused.

use std::path::PathBuf;

use fp_profile_tests::{Running, Scratch, is_full_run, needs, other_versions, wait_until};

use super::{attach, start};

const JIT: &str = "-dzend_extension=opcache -dopcache.enable_cli=1 \
    -dopcache.file_update_protection=0 -dopcache.jit_buffer_size=32M -dopcache.jit=tracing";

/// Debian's PHP, and in a full run the oldest and the newest too.
fn versions() -> Vec<PathBuf> {
    let others = if is_full_run() { other_versions("php") } else { Vec::new() };
    [PathBuf::from("php8.2")].into_iter().chain(others).collect()
}

#[test]
fn a_blocked_script_has_each_kind_of_frame_with_its_line() {
    needs!(root, "php8.2");
    let scratch = Scratch::default();
    scratch.sh("mkdir vendor; cp $W/shares.php .");
    std::fs::write(scratch.path("vendor/view.php"), "<?php\n\nsleep(600);\n").unwrap();
    let expected = [
        "{main} (shares.php:56)",
        "Shop\\Cart::total (shares.php:21)",
        "array_map (<internal>)",
        "Shop\\Cart::{closure:21} (shares.php:22)",
        "Shop\\Cart::pages (shares.php:28)",
        "Shop\\Cart::rows (shares.php:33)",
        "Shop\\Cart::cells (shares.php:38)",
        "Fiber::start (<internal>)",
        "Shop\\render (shares.php:44)",
        "{main} (view.php:3)",
        "sleep (<internal>)",
    ];
    for php in versions() {
        let process = Running::start(scratch.command(&php).args(["-n", "shares.php", "blocked"]));
        let call = || std::fs::read_to_string(format!("/proc/{}/syscall", process.pid())).unwrap();
        wait_until("it is in clock_nanosleep", || call().starts_with("230 "));
        let outcome = scratch.record(&format!("--wall --lines -d 0.2 -p {}", process.pid()));
        assert!(outcome.samples() > 0, "{outcome}");
        for stack in &outcome.stacks {
            // PHP 8.1 gives a call of several lines its last one.
            let frames = stack.frames[1..].iter().map(|it| it.replace(":23)", ":21)"));
            assert_eq!(Vec::from_iter(frames.take(expected.len())), expected, "{php:?}\n{outcome}");
        }
        outcome.assert_whole("a blocked script");
        assert_eq!(
            outcome.summary["waits"][0]["function"], "Shop\\render (shares.php:44)",
            "{outcome}"
        );
        let dump = scratch.sh(&format!("$BIN dump -p {}", process.pid()));
        assert!(dump.contains("Shop\\Cart::rows"), "{dump}");
    }
}

#[test]
#[ignore = "it bounds sampled shares, on each version"]
fn known_shares_and_the_leafs_line_hold_with_and_without_the_jit() {
    needs!(root, "php8.2");
    let scratch = Scratch::default();
    for php in versions() {
        for options in ["", JIT] {
            let process = start(&scratch, &format!("{} -n {options} $W/shares.php", php.display()));
            let outcome = attach(&scratch, &process, "--lines", 2.0);
            outcome.assert_whole(&format!("{php:?} {options}"));
            for (name, line, known) in
                [("alpha", 13, 50.0), ("beta", 14, 30.0), ("gamma", 15, 20.0)]
            {
                let calls =
                    format!("main (shares.php:52);Shop\\{name} (shares.php:{line});Shop\\work (");
                let samples = outcome.count(|stack| stack.contains(&calls));
                let share = 100.0 * samples as f64 / outcome.samples() as f64;
                println!("{name}: {share:.1}%");
                assert!((share - known).abs() <= 2.0, "{name} has {share:.1}%\n{outcome}");
            }
            // Compiled code does not say which line it runs.
            let leaf = if options.is_empty() { "work (shares.php:9)" } else { "work (shares.php)" };
            outcome.assert_share(90, |stack| stack.contains(leaf));
        }
    }
}

/// Changes each `zend_module_entry` of a copy of Debian's PHP 8.2.
fn with_modules(scratch: &Scratch, api: u32, is_thread_safe: bool) -> Running {
    let entry = |api: u32, flag| [[168, 0, 0, 0], api.to_le_bytes(), [0, flag, 0, 0]].concat();
    let (old, new) = (entry(20220829, 0), entry(api, is_thread_safe.into()));
    scratch.sh("cp --remove-destination $(command -v php8.2) shop");
    let mut bytes = std::fs::read(scratch.path("shop")).unwrap();
    for start in (0..bytes.len() - old.len()).step_by(8) {
        if bytes[start..].starts_with(&old) {
            bytes[start..][..new.len()].copy_from_slice(&new);
        }
    }
    std::fs::write(scratch.path("shop"), bytes).unwrap();
    start(scratch, "./shop -n $W/shares.php")
}

#[test]
#[ignore = "it records three copies of PHP"]
fn a_build_that_cannot_be_read_has_a_note_and_no_php_frames() {
    needs!(root, "php8.2");
    let scratch = Scratch::default();
    for (api, is_thread_safe, note) in [
        (20220829, true, "that needs a build that is not thread-safe"),
        (20200930, false, "that needs PHP 8.1 to 8.5"),
        (20230831, false, "laid out otherwise"),
    ] {
        let process = with_modules(&scratch, api, is_thread_safe);
        let outcome = attach(&scratch, &process, "", 0.05);
        assert!(outcome.samples() > 0 && outcome.stderr.contains(note), "{outcome}");
        outcome.assert_none(|stack| stack.contains(".php"));
    }
}

#[test]
fn a_callback_is_not_shown_as_the_caller_of_what_the_engine_calls_for_it() {
    needs!(root, "php8.2");
    let scratch = Scratch::default();
    let script = "<?php class A { function __get($name) { return 1; } }
        function callback() { echo 'ready'; $a = new A; while (true) $a->p; }
        array_map('callback', [1]);";
    std::fs::write(scratch.path("get.php"), script).unwrap();
    let outcome = attach(&scratch, &start(&scratch, "php8.2 -n get.php"), "--repair", 0.3);
    outcome.assert_share(50, |stack| stack.contains("callback (get.php)"));
    outcome.assert_none(|stack| stack.contains("callback (get.php);zend_init_func_execute_data"));
}
