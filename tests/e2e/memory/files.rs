//! Bytes in each output, and in each command that reads them.

use fp_profile_tests::{Outcome, Scratch, needs, web_test};
use serde_json::Value;

use super::{figure, of_case};

fn report(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch
        .run(&format!("$BIN report {arguments} -o out.folded --summary summary.json"))
        .succeeded()
}

fn json(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_str(&scratch.read(name)).unwrap()
}

fn sum(numbers: &Value) -> u64 {
    numbers.as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).sum()
}

#[test]
fn every_output_has_the_same_bytes_and_says_that_they_are_bytes() {
    needs!(root, "gcc", "go", "chromium");
    let Some(page_test) = web_test("memory.ts") else { return };
    let scratch = Scratch::default();
    scratch.build("leak");
    let outputs = "-o a.pb.gz -o a.svg -o a.html -o a.speedscope.json -o a.firefox.json";
    let recorded = of_case(&scratch, "calls", outputs);
    let [live, allocated] = ["live_bytes", "allocated_bytes"].map(|it| figure(&recorded, it));

    let graph = scratch.read("a.svg");
    assert!(
        graph.contains("Live memory of leak") && graph.contains("large (32.0 MiB, 90.86%"),
        "{graph}"
    );
    assert!(!graph.contains(" samples,"), "{graph}");
    let track = &json(&scratch, "a.speedscope.json")["profiles"][0];
    assert_eq!((sum(&track["weights"]), &track["unit"]), (live, &"bytes".into()));
    let samples = &json(&scratch, "a.firefox.json")["threads"][0]["samples"];
    assert_eq!((sum(&samples["weight"]), &samples["weightType"]), (live, &"bytes".into()));
    for (option, total) in [("", live), ("-sample_index=alloc_space", allocated)] {
        let top =
            scratch.sh(&format!("{} go tool pprof -top -unit=B {option} a.pb.gz", crate::GO_CACHE));
        assert!(top.contains(&format!("of {total}B total")), "{top}");
    }
    scratch.sh(&format!("{page_test} 2>&1"));

    let read = report(&scratch, "a.pb.gz");
    read.assert_each_call_is_exact();
    assert_eq!(read.summary["memory"], recorded.summary["memory"]);
    report(&scratch, "download.pb.gz").assert_each_call_is_exact();
    assert_eq!(report(&scratch, "--allocated a.pb.gz").samples(), allocated);
    scratch.sh("$BIN report a.pb.gz -o a.folded");
    assert!(report(&scratch, "--memory a.folded").stderr.contains("35.2 MiB live"));
    let listing = scratch.sh("$BIN annotate large a.pb.gz");
    assert!(
        listing.contains("of 35.2 MiB live") && listing.contains("malloc(32 * MIB)"),
        "{listing}"
    );
}

#[test]
fn live_bytes_are_compared_but_never_added_up_or_mixed_with_time() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    let before = of_case(&scratch, "blocks 20000", "-o before.pb.gz");
    let after = of_case(&scratch, "blocks 40000", "-o after.pb.gz");
    scratch.sh("echo 'leak;main;leak 50' >time.folded; $BIN report time.folded -o time.pb.gz");
    for (command, words) in [
        ("report before.pb.gz after.pb.gz", &["two moments", "`diff`"][..]),
        ("report before.pb.gz time.pb.gz", &["live bytes", "CPU time", "do not add up"]),
        ("diff before.pb.gz time.pb.gz", &["live bytes", "CPU time", "do not compare"]),
        ("diff before.pb.gz after.pb.gz --by cores", &["live bytes by cores"]),
        ("report --wall before.pb.gz", &["live bytes", "--wall"]),
        ("report --allocated time.pb.gz", &["no allocated bytes"]),
    ] {
        scratch.run(&format!("$BIN {command}")).failed(1, words);
    }
    let allocated = figure(&before, "allocated_bytes") + figure(&after, "allocated_bytes");
    assert_eq!(report(&scratch, "--allocated before.pb.gz after.pb.gz").samples(), allocated);

    let grown =
        scratch.run("$BIN diff before.pb.gz after.pb.gz --fail-above 50 --summary summary.json");
    assert_eq!((grown.code, &grown.summary["by"]), (Some(3), &"bytes".into()), "{grown}");
    assert_eq!(grown.summary["after"], after.samples() as f64 / 1024.0 / 1024.0);
    assert!(grown.stdout.contains("self, MiB"), "{}", grown.stdout);
    // Three samples more than three are chance, however many bytes they stand for.
    scratch.sh("echo 'a;f 12288' >3.folded; echo 'a;f 24576' >6.folded");
    scratch.sh("$BIN diff --memory 3.folded 6.folded --fail-above 10");
}
