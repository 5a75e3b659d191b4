//! Programs whose true stacks are known.

use fp_profile_tests::{FRAME_POINTERS, Outcome, Scratch, needs};

/// The flags of `bridge.c`, and the verdict, stack and effect that they lead to.
const BUILDS: [(&str, &str, &str, Option<&str>); 3] = [
    (FRAME_POINTERS, "complete", ";main;caller;bridge;callee", None),
    ("-fomit-frame-pointer", "skipped", ";main;[caller missing];bridge;callee", Some("skips")),
    (
        "-fomit-frame-pointer -DCLOBBER",
        "truncated",
        "chain;[truncated];bridge;callee",
        Some("truncates"),
    ),
];

/// Most machines have no debug symbols for the C library.
const HIDE_DEBUG_FILES: &str = "printf '%s\\n' 'mount -t tmpfs none /usr/lib/debug; exec \"$@\"' > hide; \
    UNDER='unshare --mount sh hide'";

#[track_caller]
fn assert_blames_bridge(outcome: &Outcome, effect: Option<&str>) {
    let Some(effect) = effect else { return };
    let top = &outcome.culprits()[0];
    assert_eq!((&top["function"], &top["effect"]), (&"bridge".into(), &effect.into()));
    assert!(top["file"].as_str().unwrap().ends_with("/libbridge.so"));
    assert!(top["fix"].as_str().unwrap().contains("-fno-omit-frame-pointer"));
}

fn shape(name: &str) -> Outcome {
    let scratch = Scratch::default();
    scratch.build("shapes");
    scratch.record(&format!("-F 999 --no-inline -- ./shapes {name} 1"))
}

#[test]
fn the_three_builds_of_the_bridge() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    for (flags, verdict, stack, effect) in BUILDS {
        scratch.build_chain(flags);
        let outcome = scratch.record("-F 499 -- ./chain 1");
        outcome.assert_verdict(verdict, 98);
        outcome.assert_share(98, |found| found.ends_with(stack));
        outcome.assert_none(|found| found.ends_with("callee") && !found.ends_with(stack));
        assert_blames_bridge(&outcome, effect);
    }
}

#[test]
fn stripping_everything_changes_no_verdict() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    for (flags, verdict, _, effect) in BUILDS {
        scratch.build_chain(flags);
        scratch.sh("strip chain libbridge.so");
        let outcome =
            scratch.run(&format!("{HIDE_DEBUG_FILES}; profile -F 499 -- ./chain 1")).succeeded();
        outcome.assert_verdict(verdict, 98);
        outcome.assert_none(|stack| stack.contains("__libc_start_call_main"));
        assert_blames_bridge(&outcome, effect);
    }
}

#[test]
fn code_without_true_unwind_data_is_doubted_but_not_blamed() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("");
    for (flags, verdict, stack) in [
        (FRAME_POINTERS, "complete", BUILDS[0].2),
        (BUILDS[1].0, "skipped", BUILDS[1].2),
        (BUILDS[2].0, "unverified", "chain;[unverified];bridge;callee"),
    ] {
        // No entry at all, and one that is opened and says nothing.
        for dropped in ["/.cfi_/d", "/.cfi_/ { /proc/!d }"] {
            scratch.sh(&format!(
                "gcc -O2 -fPIC {flags} -S $W/bridge.c; sed -i '{dropped}' bridge.s
                gcc -shared bridge.s -o libbridge.so"
            ));
            let outcome = scratch.record("-F 499 -- ./chain 0.5");
            outcome.assert_verdict(verdict, 98);
            outcome.assert_share(98, |found| found.ends_with(stack));
            assert!(outcome.culprits().iter().all(|it| it["function"] != "bridge"), "{outcome}");
        }
    }
}

#[test]
fn code_without_unwind_data_or_symbols_is_judged_by_its_instructions() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("");
    for (flags, verdict) in
        [(FRAME_POINTERS, "complete"), (BUILDS[1].0, "skipped"), (BUILDS[2].0, "unverified")]
    {
        scratch.sh(&format!(
            "gcc -O2 -fPIC {flags} -S $W/bridge.c; sed -i '/.cfi_/d; /.size/d' bridge.s
            gcc -shared -s bridge.s -o libbridge.so"
        ));
        scratch.record("-F 499 -- ./chain 0.5").assert_verdict(verdict, 98);
    }
}

/// musl has no unwind data or frame pointers, and its assembly has symbols without a size.
#[test]
fn musl_loses_no_caller_unmarked_and_its_threads_are_whole() {
    needs!(root, "musl-gcc");
    let scratch = Scratch::default();
    for linking in ["", "-static"] {
        scratch.sh(&format!("musl-gcc -O2 $FP -fno-builtin {linking} $W/musl.c -o musl"));
        for (arguments, ending) in [
            ("-- ./musl copy", ";main;outer;copy;memcpy"),
            ("--repair -- ./musl fill", ";main;outer;fill;memset"),
            ("-- ./musl thread", ";outer;copy;memcpy"),
        ] {
            let outcome = scratch.record(&format!("-F 999 --no-inline {arguments} 0.3"));
            outcome.assert_share(90, |stack| stack.ends_with(ending) && !stack.contains(";["));
        }
        let outcome = scratch.record("-F 999 --no-inline -- ./musl sort 0.3");
        outcome.assert_share(80, |stack| stack.ends_with(";compare"));
        let is_right = |stack: &str| stack.contains(";[") || stack.contains(";outer;sort;");
        outcome.assert_none(|stack| stack.ends_with(";compare") && !is_right(stack));
    }
    scratch.sh("strip musl");
    scratch.record("-F 999 -- ./musl thread 0.3").assert_verdict("complete", 90);
}

#[test]
fn a_frameless_leaf_shows_its_caller() {
    needs!(root, "gcc");
    let outcome = shape("leaf");
    outcome.assert_verdict("complete", 98);
    outcome.assert_share(95, |stack| stack.ends_with(";main;run;leaf;frameless"));
}

#[test]
fn prologues_and_epilogues_show_their_callers() {
    needs!(root, "gcc");
    for (name, path) in
        [("prologue", "prologue;outer;inner"), ("realigned", "realigned;aligned;use")]
    {
        let outcome = shape(name);
        outcome.assert_verdict("complete", 98);
        let callers: Vec<_> = path.split(';').collect();
        for depth in 1..=callers.len() {
            let (leaf, whole) = (
                format!(";{}", callers[depth - 1]),
                format!(";main;run;{}", callers[..depth].join(";")),
            );
            outcome.assert_none(|stack| stack.ends_with(&leaf) && !stack.ends_with(&whole));
        }
        outcome.assert_share(5, |stack| stack.ends_with(path));
    }
}

#[test]
fn deep_recursion_blames_nobody() {
    needs!(root, "gcc");
    let outcome = shape("deep");
    outcome.assert_verdict("too_deep", 95);
    outcome.assert_share(95, |stack| stack.starts_with("shapes;[too deep];recurse;"));
    assert!(
        outcome
            .culprits()
            .iter()
            .all(|culprit| !culprit["file"].as_str().unwrap().ends_with("shapes"))
    );
}

#[test]
fn a_signal_frame_is_a_gap_that_blames_nobody() {
    needs!(root, "gcc");
    let outcome = shape("signalled");
    outcome.assert_verdict("skipped", 95);
    outcome.assert_share(95, |stack| {
        stack.contains(";main;run;[caller missing];") && stack.ends_with(";handler;spin")
    });
    assert!(
        outcome.culprits().iter().all(|culprit| culprit["samples"].as_u64().unwrap() < 10),
        "{outcome}"
    );
}

#[test]
fn a_coroutine_is_unverified() {
    needs!(root, "gcc");
    shape("coroutine").assert_share(95, |stack| stack == "shapes;[unverified];body;spin");
}

#[test]
fn a_system_call_shows_its_callers_and_the_kernel() {
    needs!(root, "gcc");
    let outcome = shape("kernel");
    outcome.assert_share(80, |stack| stack.ends_with(";main;run;kernel;syscall"));
    let has_frame = |name: &str| {
        outcome.stacks.iter().any(|stack| stack.frames.iter().any(|frame| frame == name))
    };
    assert!(has_frame("do_syscall_64_[k]"), "{outcome}");
}

#[test]
fn threads_are_complete_with_and_without_symbols() {
    needs!(root, "gcc", "g++", "rustc");
    let scratch = Scratch::default();
    let programs = [
        ("gcc -O2 $FP -pthread $W/shapes.c", ";worker;spin"),
        ("gcc -O2 $FP -pthread -static $W/shapes.c", ";worker;spin"),
        ("g++ -O2 $FP -pthread $W/threads.cpp", ";jobs::work();void jobs::spin<int>(int)"),
        (
            "rustc -O -C force-frame-pointers=yes $W/threads.rs",
            ";<[u8: 4] as threads::Job>::work;threads::spin",
        ),
    ];
    for (build, ending) in programs {
        scratch.sh(&format!("{build} -o threads"));
        let outcome = scratch.record("-F 499 --no-inline -- ./threads thread 1");
        outcome.assert_verdict("complete", 98);
        outcome.assert_share(95, |stack| stack.ends_with(ending));
        scratch.sh("strip threads");
        let stripped =
            scratch.run(&format!("{HIDE_DEBUG_FILES}; profile -F 499 -- ./threads thread 1"));
        stripped.succeeded().assert_verdict("complete", 98);
    }
}

#[test]
fn rust_without_frame_pointers_gets_rust_advice() {
    needs!(root, "rustc");
    let scratch = Scratch::default();
    scratch.sh("rustc -O -C force-frame-pointers=no $W/threads.rs");
    let outcome = scratch.record("-- ./threads");
    assert!(
        outcome.culprits()[0]["fix"].as_str().unwrap().contains("-C force-frame-pointers=yes"),
        "{outcome}"
    );
}

#[test]
fn a_stack_that_ends_in_the_loader_is_whole_only_at_its_entry_point() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    scratch.sh("gcc -O2 $FP -shared -fPIC $W/constructor.c -o lib.so");
    // Both run within milliseconds of the exec.
    let commands = ["./lifetimes dlopen ./lib.so", "LD_PRELOAD=./lib.so ./lifetimes nothing"];
    let is_from_main = |stack: &str| stack.contains(";main;");
    // The entry point's own label may have no symbol.
    let is_from_entry = |stack: &str| stack.split(';').nth(2) == Some("_dl_init");
    for (command, is_whole) in commands.into_iter().zip([is_from_main, is_from_entry]) {
        for mode in ["", "--repair"] {
            let script = format!("for n in $(seq 20); do {command}; done");
            let outcome = scratch.record(&format!("-F 999 --no-inline {mode} -- sh -c '{script}'"));
            let is_busy = |stack: &str| stack.ends_with(";initialize");
            outcome.assert_share(60, is_busy);
            outcome.assert_none(|it| is_busy(it) && !is_whole(it) && !it.contains(";["));
            if !mode.is_empty() {
                outcome.assert_share(40, |stack| is_busy(stack) && is_whole(stack));
            }
        }
    }
}

#[test]
fn an_ordinary_function_with_the_name_of_a_start_is_none() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    let link = "-L. -lbridge -Wl,-rpath,'$ORIGIN'";
    let in_program = format!("gcc -O2 $FP -Dcallee=start_thread $W/chain.c -o chain {link}");
    let in_library = format!(
        "gcc -O2 $FP -shared -fPIC -Dmain=run $W/chain.c -o librun.so {link}
        objcopy --redefine-sym callee=main librun.so
        echo 'int run(int, char **); int main(int n, char **words) {{ return !!run(n, words); }}' > main.c
        gcc $FP main.c -o chain -lrun {link}"
    );
    for build in [in_program, in_library] {
        scratch.sh(&build);
        let outcome = scratch.record("-F 499 -- ./chain 0.5");
        outcome.assert_share(95, |stack| stack.starts_with("chain;[truncated];bridge;"));
    }
}
