//! What a recording writes for a viewer, and `view` on files.

use fp_profile_tests::{Scratch, needs, python, web_test};

use super::Viewer;
use crate::GO_CACHE;
use crate::pprof;

const HOSTILE: &str = "</script><img src=x onerror=alert`1` <!--";

#[test]
fn a_recording_can_be_explored_offline() {
    needs!(root, "gcc", "chromium");
    let Some((python, test)) = python().zip(web_test("recording.ts")) else { return };
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    scratch.sh(&format!(
        "gcc -O2 -g $FP $W/chain.c -o chain -L. -lbridge -Wl,-rpath,'$ORIGIN'
         objcopy --redefine-sym 'callee={HOSTILE}' chain"
    ));
    let command = format!("sh -c './chain 0.5; {} $W/waits.py late'", python.display());
    scratch.record(&format!("--wall --no-repair -F 499 -o out.html -o out.pb.gz -- {command}"));
    assert!(!scratch.read("out.html").contains("onerror=alert"));
    scratch.sh(&test);
    let svg = scratch.read("download.svg");
    assert!(svg.contains("process: chain"));
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert!(
        svg.descendants().any(|node| node.has_tag_name("text") && node.text() == Some(HOSTILE))
    );
}

#[test]
fn files_are_compared_and_each_function_has_its_own_time() {
    needs!("chromium");
    let Some(test) = web_test("files.ts") else { return };
    let scratch = Scratch::default();
    scratch.sh(r"printf 'app;main;parse 25\napp;main;draw 65\napp;main;gone 10\n' >before.folded
        printf 'app;main;parse 150\napp;main;draw 50\n' >after.folded
        printf 'app;main;[waiting: lock] 5\n' >wall.folded
        printf 'app;sort;key (a.py) 6\napp;load;read_[k] 3\napp;sort;read 1\n' >names.folded");
    let [alike, unlike] = ["before.folded after.folded", "wall.folded names.folded"]
        .map(|files| Viewer::start(&scratch, "", files));
    scratch.sh(&format!("{test} '{}' '{}'", alike.url, unlike.url));
}

#[test]
fn gos_labels_are_filters_in_the_page() {
    needs!("go", "chromium");
    let Some(test) = web_test("labels.ts") else { return };
    let scratch = Scratch::default();
    scratch.sh(&format!("{GO_CACHE} go run $W/self_profiling.go > cpu.pprof"));
    let viewer = Viewer::start(&scratch, "", "cpu.pprof");
    scratch.sh(&format!("{test} '{}'", viewer.url));
}

#[test]
fn the_pprof_download_keeps_every_label() {
    needs!("chromium");
    let Some(test) = web_test("download.ts") else { return };
    let scratch = Scratch::default();
    let labels = "never_ran=true gil_holder=true unit=a.service container=0123 namespace=shop \
                  pod=web pod_uid=1-2 container_name=app tenant=acme";
    let labels = Vec::from_iter(labels.split(' '));
    let columns = ["samples/count", "wall/nanoseconds"];
    let file = pprof::of_one_sample(&columns, columns[1], &[&labels[..], &["state=lock"]].concat());
    std::fs::write(scratch.path("in.pb"), file).unwrap();
    scratch.sh(&format!("$BIN report in.pb -o page.html; {test}"));
    for label in labels {
        let report = format!("$BIN report download.pb.gz --label {label} -o out.folded");
        let outcome = scratch.run(&format!("{report} --summary summary.json")).succeeded();
        assert_eq!(outcome.summary["waiting"]["lock"], 7, "{label}");
    }
}

#[test]
fn firefox_profiler_and_speedscope_get_each_thread_with_its_times_and_totals() {
    needs!(root, "gcc");
    let Some(test) = web_test("exports.ts") else { return };
    let scratch = Scratch::default();
    scratch.build("waits");
    let outputs = "-o out.firefox.json -o out.firefox.json.gz -o out.speedscope.json -o out.pb.gz";
    scratch.record(&format!(
        "--wall -F 499 --sample-log log {outputs} -- ./waits shares 0.6 </dev/null"
    ));
    scratch.sh(&test);
    for name in ["again.firefox.json", "again.speedscope.json"] {
        scratch
            .run(&format!("$BIN report out.pb.gz -o {name}"))
            .failed(1, &[name, "only a recording", ".folded"]);
    }
}
