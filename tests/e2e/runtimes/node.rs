//! JavaScript frames, from V8's heap.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fp_profile_tests::{Outcome, Scratch, Stack, may_run, needs, other_versions, workload};

use super::{
    assert_is_found, assert_known_shares, assert_no_stale_name, assert_whole_and_named, attach,
    line_of, plain, start,
};

pub fn node() -> Option<PathBuf> {
    let node = std::env::var_os("FP_PROFILE_NODE").map(PathBuf::from);
    may_run(node.is_some(), "Node 24");
    node
}

fn check_shares(node: &str, arguments: &str) {
    let scratch = Scratch::default();
    let process = start(&scratch, &format!("{node} $W/shares.js {arguments}"));
    let outcome = attach(&scratch, &process, "", 3.0);
    assert_known_shares(&outcome, "serve (shares.js)", |name| format!("{name} (shares.js)"));
    assert_no_stale_name(&outcome, [";outer", ";inner"]);
    assert_is_found(&scratch, &outcome, "Node");
    // Node 20 gives nearly all of the loop's instructions the position of the call.
    let line = if outcome.summary["runtimes"][0]["version"] == "with V8 11.3" {
        format!(";work (shares.js:{})", line_of("shares.js", "the calling line"))
    } else {
        format!(";inlined (shares.js:{})_[i]", line_of("shares.js", "the inlined line"))
    };
    assert!(attach(&scratch, &process, "--lines", 0.5).count(|stack| stack.ends_with(&line)) > 0);
}

/// Nearly all of the workload's time goes to collections, which leaves too few samples to measure
/// shares by.
fn check_names_under_compaction(node: &str) {
    let scratch = Scratch::default();
    let process = start(&scratch, &format!("{node} --stress-compaction $W/shares.js"));
    // Code moves too, often before it can be read, and its frames then get a marker.
    assert_whole_and_named(&attach(&scratch, &process, "--no-inline", 1.0));
    let outcome = attach(&scratch, &process, "", 5.0);
    assert_no_stale_name(&outcome, [";outer", ";inner"]);
}

fn check_calls(node: &str) {
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -shared -fPIC $W/addon.c -o addon.node");
    let process = start(&scratch, &format!("{node} $W/calls.js"));
    let outcome = attach(&scratch, &process, "--wall", 0.5);
    assert_whole_and_named(&outcome);
    let paths = [
        ";enter;in_library",
        ";enter;napi_call_function;",
        ";back (calls.js)",
        ";serve (calls.js);recursion.fibonacci (calls.js);recursion.fibonacci (calls.js)",
        ";größe𝒳 (calls.js);",
    ];
    for path in paths {
        let has = |stack: &str| plain(stack).contains(path);
        assert!(outcome.count(has) > 0, "{path}\n{outcome}");
        outcome.assert_none(|it| {
            has(it) && !it.contains(";serve (calls.js)") && !it.contains(";[unverified]")
        });
    }
    outcome.assert_none(|it| {
        plain(it).contains("fibonacci (calls.js);serve")
            || plain(it).contains("back (calls.js);enter")
    });
    let first_wait = outcome.summary["waits"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["function"] == "Nap (calls.js)");
    assert!(first_wait.is_some_and(|wait| wait["reason"] == "condition"), "{outcome}");
}

/// V8 changes the return address of such a frame, and V8 14 also overwrites its code.
fn check_deoptimized_frames(node: &str, tier: &str) {
    let scratch = Scratch::default();
    let command = format!("{node} --allow-natives-syntax $W/deoptimized.js {tier}");
    let outcome = attach(&scratch, &start(&scratch, &command), "", 3.0);
    let path = ";top (deoptimized.js);first (deoptimized.js)_[i];leaf (deoptimized.js);spin";
    outcome.assert_share(80, |stack| stack.contains(path));
    outcome.assert_none(|it| it.contains("second (deoptimized.js)_[i];leaf"));
}

/// `top` is deoptimized while its inlined `middle` runs, so both go on in frames that V8 has rebuilt.
#[test]
fn frames_that_a_deoptimization_has_rebuilt_are_whole() {
    needs!(root);
    let Some(node) = node() else { return };
    let scratch = Scratch::default();
    let command = format!("'{}' --allow-natives-syntax $W/rebuilt.js", node.display());
    let outcome = attach(&scratch, &start(&scratch, &command), "", 0.3);
    let path = ";top (rebuilt.js);middle (rebuilt.js);spin (rebuilt.js)";
    outcome.assert_share(90, |stack| stack.contains(path));
}

fn check_recompilation(node: &str) {
    let scratch = Scratch::default();
    let command = format!("{node} --allow-natives-syntax --expose-gc $W/recompiled.js");
    let outcome = attach(&scratch, &start(&scratch, &command), "", 4.0);
    for (caller, leaf) in [("left", "rightLeaf"), ("right", "leftLeaf")] {
        let [caller, leaf] = [caller, leaf].map(|name| format!(";{name} (recompiled.js)"));
        assert!(outcome.count(|it| it.contains(&leaf)) > 0, "{outcome}");
        outcome.assert_none(|it| it.contains(&caller) && it.contains(&leaf));
    }
}

fn check_slow_paths(node: &str) {
    let scratch = Scratch::default();
    // An object that starts in the old generation would need a barrier where it is made.
    let command = format!("{node} --no-allocation-site-pretenuring $W/slow_paths.js");
    let outcome = attach(&scratch, &start(&scratch, &command), "", 1.5);
    let places_slow_paths = outcome.summary["runtimes"][0]["version"] != "with V8 11.3";
    for (callee, function) in [("RecordWrite", "store"), ("AllocateInYoung", "make")] {
        let called_by = |function: &str| {
            let caller = format!(";{function} (slow_paths.js)");
            outcome.count(|it| it.contains(callee) && it.contains(&caller))
        };
        let [all, right, wrong] = ["round", function, "count"].map(called_by);
        let is_placed = if places_slow_paths { 10 * right >= 9 * all } else { right == 0 };
        assert!(all > 0 && is_placed && wrong == 0, "{callee}\n{outcome}");
    }
}

#[test]
fn a_deoptimized_frame_keeps_the_inlined_calls_that_it_is_in() {
    needs!(root);
    node().iter().for_each(|node| check_deoptimized_frames(&format!("'{}'", node.display()), ""));
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn code_does_not_get_the_inlined_calls_of_its_recompilation() {
    needs!(root);
    node().iter().for_each(|node| check_recompilation(&format!("'{}'", node.display())));
}

#[test]
fn a_slow_path_belongs_to_the_inlined_function_that_took_it() {
    needs!(root);
    node().iter().for_each(|node| check_slow_paths(&format!("'{}'", node.display())));
}

#[test]
fn functions_keep_their_shares_and_names_while_code_and_objects_move() {
    needs!(root);
    node().iter().for_each(|node| check_shares(&format!("'{}'", node.display()), ""));
}

#[test]
fn a_short_burst_before_the_exit_has_its_inlined_frames() {
    needs!(root);
    let Some(node) = node() else { return };
    let outcome = Scratch::default().record(&format!("-- '{}' $W/burst.js", node.display()));
    outcome.assert_share(15, |stack| stack.contains(";inlined (burst.js)_[i]"));
}

#[test]
fn code_that_is_collected_at_once_has_its_inlined_calls() {
    needs!(root);
    let Some(node) = node() else { return };
    let scratch = Scratch::default();
    let command = format!("'{}' --expose-gc $W/short_lived.js", node.display());
    let outcome = attach(&scratch, &start(&scratch, &command), "", 1.5);
    let inlined = outcome.stacks.iter().map(Stack::user).filter(|it| it.ends_with("_[i]"));
    let leaves = inlined.filter_map(|it| Some(it.rsplit_once(";inner")?.1.to_owned()));
    let (functions, all) = (BTreeSet::from_iter(leaves), generations(&outcome));
    assert!(all >= 10 && 10 * functions.len() >= 8 * all, "{functions:?} of {all}\n{outcome}");
}

/// How many of the functions `outerN` were sampled.
fn generations(outcome: &Outcome) -> usize {
    let frames = outcome.stacks.iter().flat_map(|stack| &stack.frames);
    BTreeSet::from_iter(frames.filter(|frame| frame.starts_with("outer"))).len()
}

fn check_names(scratch: &Scratch, node: &str) {
    let outcome = attach(
        scratch,
        &start(scratch, &format!("{node} --no-opt --no-maglev $W/names.js")),
        "",
        1.0,
    );
    for path in [
        ";Shop.Services.Payments.Gateways.authorize (names.js);spin",
        ";Сервер.обработать (names.js);spin",
        ";rendered (page.js);spin",
        ";bundled (invoice.js);spin",
        ";Table (names.js);<instance_members_initializer:> (names.js);spin",
        ";<static_initializer:> (names.js);spin",
    ] {
        // An initializer starts at its class or at its first member, depending on the version.
        let without_lines =
            |stack: &str| without_built_ins(stack).replace(|it: char| it.is_ascii_digit(), "");
        outcome.assert_share(8, |stack| without_lines(stack).contains(path));
    }
}

fn without_built_ins(stack: &str) -> String {
    Vec::from_iter(plain(stack).split(';').filter(|it| !it.starts_with("Builtins_"))).join(";")
}

#[test]
fn functions_and_scripts_have_the_names_that_their_errors_give() {
    needs!(root);
    node()
        .iter()
        .for_each(|node| check_names(&Scratch::default(), &format!("'{}'", node.display())));
}

#[test]
fn a_renamed_node_that_generates_no_code_is_recognized() {
    needs!(root, "node");
    let scratch = Scratch::default();
    scratch.sh("cp \"$(node -p process.execPath)\" shop-server");
    check_names(&scratch, &format!("'{}' --jitless", scratch.path("shop-server").display()));
}

/// Layers on two file systems give `stat` another device than `/proc` shows, as any overlay does before
/// Linux 6.8. V8 then copies its built-in functions instead of mapping them.
#[test]
fn built_in_functions_that_v8_has_copied_have_their_names() {
    needs!(root, "node", "unshare");
    let scratch = Scratch::default();
    scratch.sh(r#"mkdir upper merged; cat >overlaid <<'END'
        node=$(node -p process.execPath)
        mount -t tmpfs none upper; mkdir upper/u upper/w
        mount -t overlay -o "lowerdir=${node%/*},upperdir=upper/u,workdir=upper/w,xino=off" none merged
        exec "merged/${node##*/}" "$@"
END"#);
    let command = format!("unshare -m sh -e overlaid {}", steady_calls());
    let outcome = scratch.record(&format!("-F 999 -- {command}"));
    outcome
        .assert_share(5, |it| plain(it).contains(";sorter (calls.js);Builtins_ArrayPrototypeSort"));
}

/// The arguments for a short run of the program whose calls are all known.
fn steady_calls() -> String {
    format!("'{}' steady 1.5", workload("truth/calls.js").display())
}

fn check_maglev(node: &str) {
    let scratch = Scratch::default();
    let command = format!("{node} --maglev --no-turbofan {}", steady_calls());
    let outcome = scratch.record(&format!("-F 999 -- {command}"));
    let inlined = [";tinyA (calls.js)_[i];bigA", ";tinyB (calls.js)_[i];bigB"];
    outcome.assert_share(20, |stack| inlined.iter().any(|path| stack.contains(path)));
}

#[test]
fn maglev_has_its_inlined_callers() {
    needs!(root);
    node().iter().for_each(|node| check_maglev(&format!("'{}'", node.display())));
}

#[test]
fn an_add_on_and_a_wait_are_in_one_stack_with_the_script() {
    needs!(root, "gcc");
    node().iter().for_each(|node| check_calls(&format!("'{}'", node.display())));
}

#[test]
#[ignore = "a full run has the other versions"]
fn the_oldest_and_the_newest_version_work_in_each_tier_and_in_a_worker() {
    needs!(root, "gcc");
    for node in other_versions("node").iter().map(|node| format!("'{}'", node.display())) {
        check_shares(&node, "");
        check_shares(&node, "worker");
        check_names_under_compaction(&node);
        check_deoptimized_frames(&node, "");
        check_recompilation(&node);
        check_slow_paths(&node);
        check_names(&Scratch::default(), &node);
        for tier in ["", "--jitless", "--max-lazy --no-opt --no-maglev"] {
            check_calls(&format!("{node} {tier}"));
        }
    }
}

#[test]
#[ignore = "a full run has the other versions"]
fn maglev_has_its_inlined_calls_in_the_newest_version() {
    needs!(root);
    let Some(newest) = other_versions("node").pop() else { return };
    let node = format!("'{}'", newest.display());
    check_deoptimized_frames(&node, "maglev");
    check_slow_paths(&format!("{node} --no-turbofan"));
}
