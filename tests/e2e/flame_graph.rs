//! The SVG, as a parser and a browser see it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use fp_profile_tests::{Scratch, needs, workload};
use roxmltree::{Document, ParsingOptions};
use serde_json::Value;

struct Graph {
    /// By frame name.
    colours: BTreeMap<String, String>,
    subtitle: String,
    legend: Vec<String>,
    samples: u64,
}

fn graph(svg: &str) -> Graph {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(svg, options).unwrap();
    let by_id = |id| document.descendants().find(|node| node.attribute("id") == Some(id)).unwrap();
    let colours = by_id("frames").children().filter(|node| node.is_element()).map(|group| {
        let child = |tag| group.children().find(|node| node.has_tag_name(tag)).unwrap();
        let name = child("title").text().unwrap().rsplit_once(" (").unwrap().0;
        (name.to_owned(), child("rect").attribute("fill").unwrap().to_owned())
    });
    Graph {
        colours: colours.collect(),
        subtitle: by_id("subtitle").text().unwrap().into(),
        legend: by_id("legend")
            .children()
            .filter_map(|node| node.text())
            .map(String::from)
            .collect(),
        samples: by_id("frames").attribute("total_samples").unwrap().parse().unwrap(),
    }
}

#[test]
fn colours_tell_kinds_apart_and_stay_the_same() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("shapes");
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    let draw = || {
        let outcome =
            scratch.record("-F 499 -o out.svg -- sh -c './chain 0.4; ./shapes kernel 0.4'");
        let graph = graph(&scratch.read("out.svg"));
        assert_eq!(graph.samples, outcome.samples());
        graph
    };
    let (first, second) = (draw(), draw());
    let names = ["callee", "bridge", "[truncated]", "do_syscall_64"];
    assert_eq!(BTreeSet::from(names.map(|name| &first.colours[name])).len(), names.len());
    assert_eq!(names.map(|name| &first.colours[name]), names.map(|name| &second.colours[name]));
    assert_eq!(first.colours["bridge"], "rgb(255,70,70)");
    assert!(first.subtitle.contains("% complete") && first.subtitle.contains("% truncated"));
    assert!(
        ["kernel", "broke the chain"].iter().all(|entry| first.legend.contains(&entry.to_string()))
    );
}

#[test]
fn any_bytes_in_a_name_stay_text() {
    needs!(root, "gcc", "objcopy");
    let scratch = Scratch::default();
    scratch.build("renamed");
    scratch
        .sh(r#"objcopy --strip-debug --redefine-sym victim=$'<a>;&\x1b[2J\n\xff]]>-- 7' renamed"#);
    let every_byte: Vec<u8> = (1..=255).collect();
    let awkward: [&[u8]; 8] =
        [b"", b" ", b"# note", b"worker 7", b"a;b", b"<script>", b"--", "\u{ffff}".as_bytes()];
    let names: Vec<_> = every_byte.chunks(15).chain(awkward).map(OsStr::from_bytes).collect();
    let script = r#"profile -F 499 --threads -o out.svg -- ./renamed "$@""#;
    let outcome = scratch.spawn_with(script, &names).finish().succeeded();

    let symbol = "<a>:&\u{fffd}[2J\u{fffd}\u{fffd}]]>--_7";
    outcome.assert_share(90, |stack| stack.ends_with(symbol) && stack.split(';').count() == 5);
    let graph = graph(&scratch.read("out.svg"));
    assert_eq!(graph.samples, outcome.samples());
    assert!(
        [symbol, "<script>", "worker_7", "a:b"]
            .iter()
            .all(|&name| graph.colours.contains_key(name))
    );
    assert!(!outcome.stderr.contains('\x1b'));
}

#[test]
fn zoom_and_search_work_in_a_browser() {
    needs!(root, "gcc", "chromium");
    let scratch = Scratch::default();
    scratch.build("shapes");
    scratch.record("-F 499 -o out.svg -- sh -c './shapes leaf 0.5; ./shapes prologue 0.5'");
    let (svg, script) =
        (scratch.read("out.svg"), fs::read_to_string(workload("exercise_graph.js")).unwrap());
    let open = svg.trim_end().strip_suffix("</svg>").unwrap();
    fs::write(
        scratch.path("driven.svg"),
        format!("{open}<script><![CDATA[{script}]]></script></svg>"),
    )
    .unwrap();
    // Chromium's sandbox refuses to run as root.
    let page =
        scratch.sh("chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run \
         --disable-background-networking --disable-component-update --disable-sync \
         --user-data-dir=browser --virtual-time-budget=5000 --dump-dom file://$PWD/driven.svg");
    let seen = page.rsplit_once("SEEN").unwrap().1.split_once("NEES").unwrap().0;
    let seen: Value = serde_json::from_str(seen).unwrap();
    let is_about_half = |key: &str| (40.0..60.0).contains(&seen[key].as_f64().unwrap_or_default());
    assert!(is_about_half("before") && is_about_half("matched"), "{seen}");
    assert_eq!((&seen["zoomed"], &seen["reset"]), (&100.into(), &seen["before"]));
    assert_eq!((&seen["otherHidden"], &seen["highlighted"]), (&true.into(), &true.into()));
}
