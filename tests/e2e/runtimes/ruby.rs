//! Ruby: Debian's stripped build, and in a full run each later version.

use std::path::{Path, PathBuf};

use fp_profile_tests::{Outcome, Running, Scratch, needs, other_versions, wait_until};
use serde_json::Value;

use super::{assert_known_shares, attach, line_of, start};

const CART: &str = "Shop::Cart.find (blocked.rb);Shop::Priced#total (blocked.rb);Array#each (<cfunc>);\
    block in Shop::Priced#total:11 (blocked.rb);Thread::Queue#pop (";

fn all_versions() -> Vec<PathBuf> {
    [vec!["ruby".into()], other_versions("ruby")].concat()
}

/// Dumps the workload until `holds` for its stacks, as a thread that has stopped has yet to block.
fn dump_once(scratch: &Scratch, process: &Running, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let mut stacks = Vec::new();
    wait_until("the threads are blocked", || {
        let dump = scratch.sh(&format!("$BIN dump --json -p {}", process.pid()));
        stacks =
            serde_json::from_str::<Value>(&dump).unwrap()["stacks"].as_array().unwrap().clone();
        holds(&stacks)
    });
    stacks
}

fn folded(stack: &Value) -> String {
    let frames = stack["frames"].as_array().unwrap().iter();
    Vec::from_iter(frames.map(|frame| frame.as_str().unwrap())).join(";")
}

#[track_caller]
fn having<'a>(stacks: &'a [Value], frames: &str) -> &'a Value {
    let found = stacks.iter().find(|stack| folded(stack).contains(frames));
    found.unwrap_or_else(|| panic!("no {frames} in {stacks:#?}"))
}

fn assert_blocked_threads(ruby: &Path) {
    let scratch = Scratch::default();
    let mut command = scratch.command("bash");
    let script = format!("exec {} --disable-gems $W/blocked.rb > said", ruby.display());
    scratch.sh("touch said");
    let process = Running::start(command.args(["-c", &script]));
    wait_until("it is ready", || scratch.read("said").contains("ready"));
    let is_settled =
        |stack: &Value| !["running", "CPU", "GIL"].contains(&stack["state"].as_str().unwrap());
    let stacks = dump_once(&scratch, &process, |stacks| stacks.iter().all(is_settled));
    let [cart, extension, fiber, _] = [
        CART,
        "Object#in_extension (blocked.rb);StringIO#each_line (<cfunc>);",
        "block in Object#in_fiber:24 (blocked.rb);Object#resumed (blocked.rb);Thread::Queue#pop (",
        "Object#napping (blocked.rb);Kernel#sleep (<cfunc>)",
    ]
    .map(|frames| having(&stacks, frames));
    for stack in [cart, extension, fiber] {
        assert!(
            ["complete", "repaired"].contains(&stack["verdict"].as_str().unwrap()),
            "{stack:#}"
        );
    }
    let in_extension = folded(extension);
    let (_, callees) = in_extension.split_once("StringIO#each_line (<cfunc>);").unwrap();
    let (native, _) = callees.split_once(";block in Object#in_extension").unwrap();
    assert!(native.starts_with("stri"), "{in_extension}");
    assert!(!folded(fiber).contains("Fiber#resume"), "{fiber:#}");
    let line = format!("blocked.rb:{}", line_of("blocked.rb", "the call of total"));
    assert_eq!(cart["lines"][1], line, "{cart:#}");
}

#[test]
fn blocked_threads_have_their_classes_blocks_lines_and_extensions() {
    needs!(root, "ruby");
    assert_blocked_threads(Path::new("ruby"));
}

#[test]
#[ignore = "needs four more interpreters"]
fn blocked_threads_have_the_same_frames_on_each_later_version() {
    needs!(root);
    other_versions("ruby").iter().for_each(|ruby| assert_blocked_threads(ruby));
}

#[test]
fn a_running_program_has_only_the_stacks_that_it_can_have() {
    needs!(root, "ruby");
    let scratch = Scratch::default();
    let process = start(&scratch, "ruby --disable-gems $W/shares.rb");
    let outcome = attach(&scratch, &process, "--repair", 0.3);
    let is_true = |stack: &str| {
        ["alpha", "beta", "gamma"].iter().any(|caller| {
            stack.contains(&format!(
                "<main> (shares.rb);Object#serve (shares.rb);Object#{caller} (shares.rb);Object#work (shares.rb)"
            ))
        })
    };
    assert!(outcome.count(is_true) > 0, "{outcome}");
    outcome.assert_none(|it| it.contains("Object#work") && !it.contains(";[") && !is_true(it));
    assert_eq!(outcome.summary["hottest_own"][0]["function"], "Object#work", "{outcome}");
}

#[test]
#[ignore = "needs four more interpreters"]
fn known_shares_and_lines_hold_on_each_version_with_and_without_yjit() {
    needs!(root, "ruby");
    let scratch = Scratch::default();
    let [call, hot] = ["the call of beta", "the hot line"].map(|it| line_of("shares.rb", it));
    for ruby in all_versions() {
        for jit in ["", "--yjit --yjit-call-threshold=1"] {
            let command = format!("{} {jit}", ruby.display());
            let is_compiled = scratch.sh(&format!("{command} -v 2>&1")).contains("+YJIT");
            let process = start(&scratch, &format!("{command} $W/shares.rb"));
            let outcome = attach(&scratch, &process, "--repair", 1.5);
            let frame = |name: &str| format!("Object#{name} (shares.rb)");
            assert_known_shares(&outcome, &frame("serve"), frame);
            let outcome = attach(&scratch, &process, "--lines", 0.2);
            let in_beta = |it: &str| it.contains("Object#beta") && it.contains("Object#work");
            assert!(outcome.count(in_beta) > 0, "{outcome}");
            outcome.assert_none(|it| {
                in_beta(it) && !it.contains(&format!("serve (shares.rb:{call})"))
            });
            // Compiled code only has a line while it calls a method.
            let lacks_line = |it: &str| is_compiled && it.contains("Object#work (shares.rb)");
            let has_line = |it: &str| it.contains(&format!("Object#work (shares.rb:{hot})"));
            outcome.assert_share(95, |it| has_line(it) || lacks_line(it));
        }
    }
}

#[test]
#[ignore = "needs four more interpreters"]
fn a_wait_for_the_gvl_is_told_from_a_sleep_and_its_holder_is_named() {
    needs!(root, "ruby");
    let scratch = Scratch::default();
    for ruby in all_versions() {
        let mut command = scratch.command("bash");
        scratch.sh(": > said");
        let script = format!("exec {} $W/blocked.rb gvl > said", ruby.display());
        let process = Running::start(command.args(["-c", &script]));
        wait_until("it is ready", || scratch.read("said").contains("ready"));
        let has_holder = |stack: &Value| stack["state"] == "GIL" && !stack["holder"].is_null();
        let stacks = dump_once(&scratch, &process, |stacks| stacks.iter().any(has_holder));
        let (waiter, holder) =
            (having(&stacks, "Object#wanting"), having(&stacks, "Object#holding"));
        assert_eq!(waiter["holder"]["tid"], holder["threads"][0]["tid"], "{stacks:#?}");
        let is_in_queue =
            |it: &str| it.contains("Queue#pop") && it.contains("[waiting: condition]");
        let outcome = scratch.record(&format!("--wall --repair -d 0.3 -p {}", process.pid()));
        assert!(outcome.waiting_in("Object#wanting (blocked.rb)", "GIL") > 0, "{outcome}");
        assert!(outcome.count(is_in_queue) > 0, "{outcome}");
        assert_eq!(outcome.waiting_in("Object#napping (blocked.rb)", "GIL"), 0, "{outcome}");
        assert!(outcome.summary["gil_holders"].to_string().contains("(<cfunc>)"), "{outcome}");
    }
}

#[test]
#[ignore = "needs four more interpreters"]
fn a_thread_that_is_woken_has_neither_waited_for_the_gvl_nor_held_it_while_it_slept() {
    needs!(root, "ruby");
    let scratch = Scratch::default();
    for ruby in all_versions() {
        let process = start(&scratch, &format!("{} $W/handover.rb", ruby.display()));
        let outcome = attach(&scratch, &process, "--wall --repair", 3.0);
        for (method, reason) in [
            ("Thread::Queue#pop (", "condition"),
            ("Thread#join (<cfunc>)", "condition"),
            ("Object#spinning (handover.rb)", "GIL"),
        ] {
            // Before 3.3, any one sleeping thread also waits for signals.
            let polls = reason == "condition"
                && outcome.summary["runtimes"][0]["version"].as_str() < Some("3.3");
            let has_reason = |it: &str| {
                it.contains(&format!("[waiting: {reason}]"))
                    || (polls && it.contains("[waiting: poll]"))
            };
            let waits = |it: &str| it.contains(method) && has_reason(it);
            assert!(outcome.count(waits) > 0, "{method} {reason}\n{outcome}");
        }
        let holders = outcome.summary["gil_holders"].to_string();
        assert!(holders.contains("Object#spinning"), "{holders}");
        for sleeper in ["Queue#pop", "Thread#join", "Mutex#synchronize"] {
            let samples = outcome.summary["gil_holders"].as_array().unwrap().iter();
            let samples = samples.filter(|it| it["function"].as_str().unwrap().contains(sleeper));
            // It may be sampled in the moment for which it runs.
            assert!(
                samples.map(|it| it["samples"].as_u64().unwrap()).sum::<u64>() < 10,
                "{holders}"
            );
        }
    }
}

/// The methods that are innermost most often, by fp-profile's stacks.
fn hottest_methods(outcome: &Outcome) -> Vec<(String, u64)> {
    let innermost = outcome.stacks.iter().filter_map(|stack| {
        let is_ruby = |it: &&String| [".rb)", ".ru)", ">)"].iter().any(|end| it.ends_with(end));
        Some((stack.frames.iter().rfind(is_ruby)?.rsplit_once(" (")?.0, stack.samples))
    });
    ranked(innermost)
}

/// stackprof counts a block for its method.
fn ranked<'a>(samples: impl Iterator<Item = (&'a str, u64)>) -> Vec<(String, u64)> {
    let mut sums = std::collections::BTreeMap::<String, u64>::new();
    for (name, samples) in samples {
        let method = name.rsplit(" in ").next().unwrap();
        let without_line = method.rsplit_once(':').filter(|it| it.1.parse::<u32>().is_ok());
        *sums.entry(without_line.map_or(method, |it| it.0).into()).or_default() += samples;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
    sums
}

#[test]
#[ignore = "needs Puma, Sinatra and stackprof"]
fn sinatra_on_puma_shows_its_slow_method_as_stackprof_does() {
    needs!(root, "puma", "curl");
    let scratch = Scratch::default();
    let mut puma = scratch.command("bash");
    let script = "exec puma -q -e production -t 2:2 -b unix://$PWD/socket $W/shop.ru > said";
    let server = Running::start(puma.args(["-c", script]));
    wait_until("Puma listens", || scratch.path("socket").exists());
    let get = |path: &str| {
        scratch.sh(&format!("curl -sf --unix-socket socket 'http://localhost/{path}'"))
    };
    get("cart?[1-50]");
    // A request takes about a millisecond, and would fall in step with a single timer.
    let profiler = scratch.start_recording(&format!("-F 999 --repair -p {}", server.pid()));
    get("stackprof");
    get("cart?[1-3000]");
    let theirs: Value = serde_json::from_str(&get("stackprof")).unwrap();
    let outcome = profiler.interrupt();
    let theirs = theirs.as_array().unwrap().iter();
    let theirs =
        ranked(theirs.map(|it| (it["name"].as_str().unwrap(), it["samples"].as_u64().unwrap())));
    let ours = hottest_methods(&outcome);
    let share = |all: &[(String, u64)], name: &str| {
        let samples = all.iter().find(|it| it.0 == name).map_or(0, |it| it.1);
        100.0 * samples as f64 / all.iter().map(|it| it.1).sum::<u64>() as f64
    };
    for (name, _) in ours.iter().take(10).chain(theirs.iter().take(10)) {
        println!("{:5.1}% {:5.1}% {name}", share(&ours, name), share(&theirs, name));
    }
    outcome.assert_share(98, |stack| !stack.contains(";["));
    assert_eq!(outcome.summary["hottest_own"][0]["function"], "Cart#slow_discount");
    assert_eq!([&ours[0].0, &theirs[0].0], ["Cart#slow_discount"; 2]);
    for (name, _) in ours.iter().take(10) {
        assert!((share(&ours, name) - share(&theirs, name)).abs() < 8.0, "{name}");
    }
}

#[test]
fn an_unknown_version_gets_a_note_and_no_frames() {
    needs!(root, "ruby");
    let scratch = Scratch::default();
    scratch.sh(
        r#"ruby -e 'library = File.read("/proc/self/maps")[%r{/\S*libruby\S*}]
        name = `ldd #{RbConfig.ruby}`[/libruby\S*/]
        File.binwrite(name, File.binread(library).gsub(RUBY_VERSION + "\0", "9".ljust(RUBY_VERSION.size, "9") + "\0"))'"#,
    );
    let process = start(&scratch, "env LD_LIBRARY_PATH=$PWD ruby --disable-gems $W/shares.rb");
    let outcome = attach(&scratch, &process, "", 0.1);
    assert!(outcome.stderr.contains("Ruby 3.1 to 4.0"), "{outcome}");
    outcome.assert_none(|stack| stack.contains(".rb"));
}
