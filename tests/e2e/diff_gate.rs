//! `diff` as a check: what it compares, its exit status and its JSON.

use std::fs;

use fp_profile_tests::{Scratch, needs};
use serde_json::Value;

fn change<'a>(summary: &'a Value, function: &str) -> &'a Value {
    summary["changes"].as_array().unwrap().iter().find(|it| it["function"] == function).unwrap()
}

#[test]
fn more_work_in_one_function_of_a_command_fails_the_check() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("thirds");
    scratch.record("-F 4999 -o before.pb.gz -- ./thirds 0.9 0");
    let recorded = scratch.record("-F 2999 -o after.pb.gz -- ./thirds 0.9 60");
    let diff = |rest: &str| scratch.run(&format!("$BIN diff --summary summary.json {rest}"));

    let failed = diff("before.pb.gz after.pb.gz --fail-above 30");
    assert_eq!((failed.code, &failed.summary["by"]), (Some(3), &"time".into()), "{failed}");
    assert!(failed.stderr.contains(" grew by more than 30%:\n  parse (+"), "{failed}");
    assert!(failed.stdout.contains("total, s") && failed.stdout.contains("% * parse\n"));
    for (function, expected) in [("parse", 60.0), ("query", 0.0), ("render", 0.0)] {
        let change = change(&failed.summary, function);
        let miss = (change["change_percent"].as_f64().unwrap() - expected).abs() - 15.0;
        recorded.assert_no_miss(miss * 9.0, &change.to_string());
    }
    assert_eq!(change(&failed.summary, "parse")["significant"], true);
    assert_eq!(diff("before.pb.gz after.pb.gz --fail-above 100").code, Some(0));
    assert_eq!(diff("before.pb.gz after.pb.gz").code, Some(0));

    // A sum of runs counts as their mean, and a command that was cut short as a service.
    scratch.sh("cp before.pb.gz again.pb.gz; $BIN report before.pb.gz again.pb.gz -o twice.pb.gz");
    let same = diff("before.pb.gz twice.pb.gz --fail-above 1");
    assert_eq!((same.code, &same.summary["by"]), (Some(0), &"time".into()), "{same}");
    scratch.record("-F 999 -d 0.2 -o cut.pb.gz -- ./thirds 60 0");
    let cut = diff("before.pb.gz cut.pb.gz");
    assert!(cut.summary["by"] == "cores" && cut.stderr.contains("use --by time"), "{cut}");

    scratch.record("-F 999 -o crash.pb.gz -- sh -c './thirds 0.1 0; exit 1'");
    diff("before.pb.gz crash.pb.gz --fail-above 10").failed(1, &["failed in crash.pb.gz"]);
}

#[test]
fn functions_that_have_moved_are_compared_with_themselves() {
    let scratch = Scratch::default();
    // As py-spy writes them: with the lines that run, and with the samples that have no frame.
    for (name, line, second) in [("a", 7, 3000), ("moved", 8, 3000), ("slower", 10, 5000)] {
        let lambda =
            |line| format!("py;<module> (app.py:{});<lambda:{line}> (app.py:{line})", line + 9);
        let text = format!("{} 27000\n 3\n{} {second}\n", lambda(line), lambda(line + 1));
        fs::write(scratch.path(name), text).unwrap();
    }
    let diff = |rest: &str| scratch.run(&format!("$BIN diff --fail-above 10 {rest}"));
    let (moved, slower) = (diff("a moved"), diff("a slower"));
    assert!(moved.code == Some(0) && moved.stdout.contains("No function's share"), "{moved}");
    assert!(
        slower.stderr.contains("1 function grew by more than 10%:\n  <lambda:11> (app.py) (+56"),
        "{slower}"
    );
}

#[test]
fn folded_stacks_are_checked_by_share_and_few_samples_are_said_to_be_few() {
    let scratch = Scratch::default();
    for (name, hot, cold) in [("a", 30, 70), ("b", 40, 60), ("c", 3000, 7000), ("d", 4000, 6000)] {
        fs::write(scratch.path(name), format!("app;hot {hot}\napp;cold {cold}\n")).unwrap();
    }
    let diff = |rest: &str| scratch.run(&format!("$BIN diff {rest}"));

    let few = diff("a b --fail-above 10 --summary summary.json");
    assert_eq!((few.code, &few.summary["by"]), (Some(0), &"share".into()), "{few}");
    assert!(few.stderr.contains("too few samples to tell a growth of 10%"), "{few}");
    let hot = change(&few.summary, "hot");
    assert_eq!((&hot["significant"], &hot["finding"]), (&false.into(), &"too_few_samples".into()));
    let needed = hot["samples_needed"].as_u64().unwrap();
    assert!(
        (400..800).contains(&needed) && few.stderr.contains(&format!("about {needed} samples"))
    );

    let many = diff("c d --fail-above 10% --summary -");
    let summary: Value = serde_json::from_str(&many.stdout).unwrap();
    assert_eq!((many.code, &change(&summary, "hot")["finding"]), (Some(3), &"regression".into()));

    diff("a b --by time").failed(1, &["a does not give its frequency", "--by share"]);
    diff("a b --summary ./b").failed(1, &["is an input", "--summary"]);
    diff("a b --summary diff.svg").failed(1, &["both name"]);
    diff("a b --fail-above -1").failed(2, &["0 or more"]);
}
