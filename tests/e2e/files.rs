//! pprof and folded files: writing them, `report` and `diff`.

use std::fs;

use fp_profile_tests::{Outcome, Scratch, needs};

use crate::GO_CACHE;
use crate::pprof;

const FOLDED: &str =
    "app;main;parse 30\napp;main;old work 20\napp;[truncated];bridge;read_[k] 50\n";

fn report(scratch: &Scratch, inputs: &str) -> Outcome {
    scratch.run(&format!("$BIN report {inputs} -o out.folded --summary summary.json"))
}

/// The file's samples, as `go tool pprof` counts them.
fn total_by_go(scratch: &Scratch, file: &str) -> u64 {
    let top =
        scratch.sh(&format!("go tool pprof -top -sample_index=samples -symbolize=none {file}"));
    top.split_once("Total samples = ")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn a_pprof_file_keeps_all_of_a_recording_and_go_agrees() {
    needs!(root, "gcc", "go");
    let scratch = Scratch::default();
    scratch.build_chain("-g -fomit-frame-pointer -DCLOBBER");
    let recorded = scratch.record("-F 499 -o chain.pb.gz -- ./chain 0.5");
    let folded = scratch.read("out.folded");

    let reported = report(&scratch, "chain.pb.gz").succeeded();
    assert_eq!(scratch.read("out.folded"), folded);
    for field in ["samples", "lost", "frequency_hz", "verdicts", "culprits", "hottest", "names"] {
        assert_eq!(reported.summary[field], recorded.summary[field], "{field}");
    }
    assert_eq!(report(&scratch, "chain.pb.gz chain.pb.gz").samples(), 2 * recorded.samples());
    report(&scratch, "--lines chain.pb.gz")
        .assert_share(90, |it| it.contains(";bridge (bridge.c:"));

    assert_eq!(total_by_go(&scratch, "chain.pb.gz"), recorded.samples());
    let raw = scratch.sh("go tool pprof -raw chain.pb.gz");
    let build_id = scratch.sh("readelf -n libbridge.so | awk '/Build ID/ { printf $3 }'");
    for words in
        ["cpu/nanoseconds", "process:[chain]", "verdict:[truncated]", "bridge.c:", &build_id]
    {
        assert!(raw.contains(words), "no {words} in {raw}");
    }
}

#[test]
fn gos_own_profiles_open() {
    needs!("go");
    let scratch = Scratch::default();
    scratch.sh(&format!("{GO_CACHE} go run $W/self_profiling.go > cpu.pprof"));
    let outcome = report(&scratch, "cpu.pprof").succeeded();
    assert_eq!(outcome.samples(), total_by_go(&scratch, "cpu.pprof"));
    outcome.assert_share(80, |stack| stack.contains(";main.main;main.spin"));
    outcome.assert_verdict("unverified", 100);
}

#[test]
fn gos_labels_are_kept_as_text_and_filter_a_report() {
    needs!("go");
    let scratch = Scratch::default();
    scratch.sh(&format!("{GO_CACHE} go run $W/self_profiling.go > cpu.pprof"));
    let all = report(&scratch, "cpu.pprof -o again.pb.gz").succeeded().samples();
    let by_go = |file: &str| {
        scratch.sh(&format!(
            "go tool pprof -proto -symbolize=none -tagfocus=tenant=acme {file} >go.pb.gz"
        ));
        total_by_go(&scratch, "go.pb.gz")
    };
    let of_acme = by_go("cpu.pprof");
    assert!(0 < of_acme && of_acme < all, "{of_acme} of {all}");
    assert_eq!(by_go("again.pb.gz"), of_acme);
    for arguments in ["tenant=acme cpu.pprof", "tenant=acme again.pb.gz", "state=ohio again.pb.gz"]
    {
        assert_eq!(report(&scratch, &format!("--label {arguments}")).samples(), of_acme);
    }
    let raw = scratch.sh("go tool pprof -raw again.pb.gz");
    assert!(raw.contains("title:[\u{fffd}[2J\u{fffd}]") && !raw.contains('\x1b'), "{raw}");

    let mistyped =
        report(&scratch, "--label tenat=acme cpu.pprof").failed(1, &["match the filters"]);
    assert!(
        mistyped.stderr.contains("`tenat`; the input's labels are state, tenant, title"),
        "{mistyped}"
    );
}

#[test]
fn folded_stacks_read_the_same_however_they_were_saved() {
    let scratch = Scratch::default();
    let read = |text: &str| {
        fs::write(scratch.path("in.folded"), text).unwrap();
        let outcome = report(&scratch, "in.folded").succeeded();
        assert_eq!(outcome.summary["verdicts"]["unverified"], 50);
        assert_eq!(outcome.summary["verdicts"]["truncated"], 50);
        assert_eq!(outcome.culprits()[0]["function"], "bridge");
        scratch.read("out.folded")
    };
    let clean = read(FOLDED);
    assert_eq!(clean.lines().count(), 3);
    assert_eq!(read(&format!("\u{feff}{}", FOLDED.replace('\n', " \r\n\r\n"))), clean);
    assert_eq!(read(FOLDED.trim_end()), clean);
    assert_eq!(read(&FOLDED.replace('\n', "\r")), clean);
    assert_eq!(read(&FOLDED.replace("0\n", "0.0\n").replace("50.0", "5e+01")), clean);
}

#[test]
fn the_contents_tell_the_format_whatever_the_name_and_the_compression() {
    let scratch = Scratch::default();
    fs::write(scratch.path("in.folded"), FOLDED).unwrap();
    report(&scratch, "in.folded -o in.pb.gz").succeeded();
    let expected = scratch.read("out.folded");
    scratch.sh("zcat in.pb.gz > cpu.prof; gzip < in.folded > stacks.gz");
    for input in ["cpu.prof", "- < cpu.prof", "stacks.gz"] {
        report(&scratch, input).succeeded();
        assert_eq!(scratch.read("out.folded"), expected, "{input}");
    }
}

#[test]
fn cpu_time_is_counted_whatever_period_an_export_declares() {
    let scratch = Scratch::default();
    let (second, tick) = (1_000_000_000, 10_101_010);
    for period in [second, 1, 0] {
        let times = [("long", 150 * tick), ("short", 7 * tick), ("shortest", tick)];
        let stacks = times.map(|(name, time)| (vec![name], time));
        fs::write(scratch.path("in.pb"), pprof::of_cpu_time(period, &stacks)).unwrap();
        let outcome = report(&scratch, "in.pb").succeeded();
        assert_eq!((outcome.samples(), &outcome.summary["frequency_hz"]), (158, &99.into()));
        assert_eq!(outcome.count(|stack| stack.ends_with(";shortest")), 1);
        assert!(outcome.stderr.contains("each 10ms counts as one sample"), "{outcome}");
    }
}

#[test]
fn another_tools_wall_clock_time_is_never_cpu_time() {
    let scratch = Scratch::default();
    let columns = ["samples/count", "time/nanoseconds"];
    let fgprof = pprof::of_one_sample(&columns, "wallclock/nanoseconds", &["state=ohio"]);
    fs::write(scratch.path("wall.pb"), fgprof).unwrap();
    fs::write(scratch.path("cpu.pb"), pprof::of_cpu_time(0, &[(vec!["work"], 1 << 30)])).unwrap();
    for input in ["wall.pb -o again.pb.gz", "again.pb.gz --label state=ohio"] {
        let outcome = report(&scratch, input).succeeded();
        let summary = &outcome.summary;
        assert!(summary["mode"] == "wall" && summary["running"] == 0, "{summary}");
        assert!(summary["cores"].is_null() && summary["waits"][0].is_null(), "{summary}");
        assert_eq!((outcome.samples(), &summary["frequency_hz"]), (7, &100.into()));
        assert!(outcome.stderr.contains("100.0%  100.0%  work"), "{outcome}");
    }
    report(&scratch, "wall.pb cpu.pb").failed(1, &["wall-clock time", "do not add up"]);
    report(&scratch, "wall.pb --off-cpu").failed(1, &["which of its samples waited"]);
    scratch.run("$BIN diff wall.pb cpu.pb").failed(1, &["wall-clock time"]);
    let block = ["contentions/count", "delay/nanoseconds"];
    fs::write(scratch.path("block.pb"), pprof::of_one_sample(&block, block[0], &[])).unwrap();
    report(&scratch, "block.pb").failed(1, &["delay in nanoseconds", "go tool pprof"]);
}

#[test]
fn folded_stacks_keep_their_languages_and_names() {
    let scratch = Scratch::default();
    let text = "java;java.lang.Thread.run;shop.Upload.cold 30\n\
                java;java.lang.Thread.run;shop.Upload.part_[i] 50\n\
                node;load (loader);serve (app.js);route (app.js)_[i];sqrt 20\n";
    fs::write(scratch.path("in.folded"), text).unwrap();
    let outcome = report(&scratch, "in.folded").succeeded();
    assert_eq!(scratch.read("out.folded"), text);
    assert_eq!(outcome.summary["hottest_javascript"][0]["function"], "route (app.js)");
    assert!(
        ["Upload.part", "Upload.cold"].iter().all(|it| outcome.stderr.contains(it)),
        "{outcome}"
    );
}

#[test]
fn a_bad_input_is_named_with_its_remedy() {
    let scratch = Scratch::default();
    scratch.sh(
        "printf 'a;b 1\\nnonsense\\n' > bad.folded; : > empty.folded; echo 'a 1' > good.folded
        seq 9999 | gzip | head -c 99 > cut.pb.gz; truncate -s 1T huge.folded
        echo 'a;b 10 12' > diff.folded; head -c 300M /dev/zero | gzip -1 > bomb.pb.gz
        echo 'a;b 2.5' > half.folded",
    );
    for (inputs, words) in [
        ("bad.folded", "bad.folded: line 2 is not a folded stack"),
        ("empty.folded", "the input is empty"),
        ("diff.folded", "two counts"),
        ("half.folded", "line 1 has the count 2.5"),
        ("cut.pb.gz", "cut off or corrupt"),
        ("huge.folded", "limit of 256 MiB"),
        ("bomb.pb.gz", "limit of 256 MiB"),
        ("none.folded", "check the path"),
        (".", "--store"),
        ("good.folded --since 1h", "does not say when"),
    ] {
        report(&scratch, inputs).failed(1, &[words]);
    }
}

#[test]
fn a_diff_is_normalized_and_shows_what_has_gone() {
    let scratch = Scratch::default();
    fs::write(scratch.path("before.folded"), FOLDED).unwrap();
    let diff = |after: &str| {
        fs::write(scratch.path("after.folded"), after).unwrap();
        let outcome =
            scratch.run("$BIN diff before.folded after.folded -o diff.svg -o diff.folded");
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        roxmltree::Document::parse_with_options(
            &scratch.read("diff.svg"),
            roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() },
        )
        .unwrap();
        outcome
    };

    let longer = diff(&FOLDED.replace("0\n", "00\n"));
    assert!(longer.stdout.starts_with("No function's share has changed"), "{}", longer.stdout);
    assert!(!longer.stderr.contains("warning"), "{}", longer.stderr);

    let changed = diff("app;main;parse 900\napp;[truncated];bridge;read_[k] 100\n");
    let row = |name| changed.stdout.lines().find(|line| line.ends_with(name)).unwrap();
    assert!(row(" parse").contains("+60.0") && row(" old work (gone)").contains("-20.0"));
    assert!(
        changed.stderr.contains("50% of the stacks are known to be broken before, and 10% after")
    );
    assert!(scratch.read("diff.folded").contains("app;main;parse 300 900\n"));

    scratch
        .run("$BIN diff before.folded after.folded -o ./before.folded")
        .failed(1, &["is an input"]);
    assert_eq!(scratch.read("before.folded"), FOLDED);
}

#[test]
fn the_man_page_and_completions_know_every_command() {
    let scratch = Scratch::default();
    for what in ["man", "bash", "zsh", "fish"] {
        let text = scratch.run(&format!("$BIN generate {what}")).stdout;
        assert!(["audit", "daemon", "timeline"].iter().all(|word| text.contains(word)), "{what}");
    }
}
