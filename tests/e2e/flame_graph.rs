//! The SVG, as a parser and a browser see it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use fp_profile_tests::{Running, Scratch, needs, workload};
use roxmltree::{Document, ParsingOptions};
use serde_json::Value;

use crate::pprof;

pub const RED: &str = "rgb(255,70,70)";

pub struct Graph {
    /// Each frame's colour, by its name.
    pub colours: BTreeMap<String, String>,
    /// Each box's tooltip, with its colour.
    pub tooltips: Vec<(String, String)>,
    pub title: String,
    pub subtitle: String,
    legend: Vec<String>,
    samples: u64,
}

fn parse(svg: &str) -> Document<'_> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    Document::parse_with_options(svg, options).unwrap()
}

fn samples_in(tooltip: &str) -> u64 {
    let figures = tooltip.rsplit_once('(').unwrap().1;
    figures.split(' ').next().unwrap().replace(',', "").parse().unwrap()
}

/// Also checks that each box is as wide as its tooltip says.
pub fn graph(svg: &str) -> Graph {
    let document = parse(svg);
    let by_id = |id| document.descendants().find(|node| node.attribute("id") == Some(id)).unwrap();
    let tooltips = by_id("frames").children().filter(|node| node.is_element()).map(|group| {
        let child = |tag| group.children().find(|node| node.has_tag_name(tag)).unwrap();
        let (tooltip, shape) = (child("title").text().unwrap(), child("rect"));
        let width = shape.attribute(("http://github.com/jonhoo/inferno", "w")).unwrap();
        assert_eq!(samples_in(tooltip).to_string(), width, "{tooltip}");
        (tooltip.to_owned(), shape.attribute("fill").unwrap().to_owned())
    });
    let tooltips = Vec::from_iter(tooltips);
    let name = |tooltip: &str| tooltip.lines().next().unwrap().rsplit_once(" (").unwrap().0.into();
    Graph {
        colours: tooltips.iter().map(|(tooltip, colour)| (name(tooltip), colour.clone())).collect(),
        tooltips,
        title: by_id("title").text().unwrap().into(),
        subtitle: by_id("subtitle").text().unwrap().into(),
        legend: by_id("legend")
            .children()
            .filter_map(|node| node.text())
            .map(String::from)
            .collect(),
        samples: by_id("frames").attribute("total_samples").unwrap().parse().unwrap(),
    }
}

fn report(scratch: &Scratch, arguments: &str) -> Graph {
    scratch.sh(&format!("$BIN report -o report.svg {arguments}"));
    graph(&scratch.read("report.svg"))
}

impl Graph {
    /// Each box of that name.
    fn boxes(&self, name: &str) -> Vec<&(String, String)> {
        self.tooltips.iter().filter(|(it, _)| it.starts_with(&format!("{name} ("))).collect()
    }
}

#[test]
fn red_marks_only_a_break_that_is_still_there() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    let chain = Running::start(scratch.command("./chain").args(["60", "secret"]));
    chain.let_run(0.05);
    for (name, flag) in [("broken", ""), ("repaired", "-r")] {
        let profiler = scratch
            .start_recording(&format!("{flag} -o {name}.pb.gz -o out.svg -p {}", chain.pid()));
        chain.let_run(0.3);
        profiler.interrupt();
    }
    let repaired = graph(&scratch.read("out.svg"));
    assert!(repaired.colours.values().all(|colour| colour != RED));
    assert!(repaired.boxes("bridge")[0].0.contains("its caller was recovered.\nFix: rebuild with"));
    let start =
        format!("CPU profile of chain (pid {}), {}", chain.pid(), scratch.sh("date +%Y-").trim());
    assert!(
        repaired.title.starts_with(&start) && repaired.title.ends_with(" s"),
        "{}",
        repaired.title
    );

    let both = report(&scratch, "broken.pb.gz repaired.pb.gz");
    let is_red = both
        .boxes("bridge")
        .into_iter()
        .map(|(tooltip, colour)| (tooltip.contains("are missing"), colour == RED));
    assert_eq!(BTreeSet::from_iter(is_red), [(false, false), (true, true)].into());
}

#[test]
fn one_function_is_one_box_with_its_full_names_in_the_tooltip() {
    let scratch = Scratch::default();
    let stacks = "app;main;parse.isra.0 1\napp;main;parse;parse.part.0;int sum<int>(int) 2\n\
        app;main;parse.lto_priv.0;long sum<long>(long) 3\n";
    fs::write(scratch.path("in.folded"), stacks).unwrap();
    let short = report(&scratch, "in.folded");
    assert_eq!(Vec::from_iter(short.colours.keys()), ["all", "app", "main", "parse", "sum"]);
    let [(tooltip, _)] = short.boxes("sum")[..] else { panic!("{:?}", short.tooltips) };
    assert_eq!(tooltip, "sum (5 samples, 83.33%;\nint sum<int>❨int❩\nlong sum<long>❨long❩)");
    assert!(short.boxes("parse").len() == 1 && short.boxes("parse")[0].0.contains("(6 samples"));
    assert!(report(&scratch, "--full-names in.folded").colours.contains_key("parse.part.0"));

    fs::write(scratch.path("go.folded"), "app;runtime.main;main.cold 1\n").unwrap();
    assert!(report(&scratch, "go.folded").colours.contains_key("main.cold"));
}

#[test]
fn a_graph_of_very_many_boxes_leaves_out_the_narrowest_and_says_so() {
    let scratch = Scratch::default();
    let graph_of = |stacks: usize, depth: usize| {
        let rare = (0..stacks).map(|it| format!("app;rare{it}{} 1\n", ";f".repeat(depth - 1)));
        fs::write(scratch.path("in.folded"), String::from_iter(rare) + "app;hot 2\n").unwrap();
        let Graph { tooltips, subtitle, samples, .. } = report(&scratch, "in.folded");
        assert_eq!(samples, stacks as u64 + 2);
        (tooltips.len(), subtitle.ends_with(". Boxes under 2 samples are left out"))
    };
    assert_eq!(graph_of(5000, 3), (15_003, false));
    assert_eq!(graph_of(5000, 5), (3, true));
    // These are wide enough to be seen.
    assert_eq!(graph_of(500, 50), (25_003, false));

    // A process that is too narrow to draw still counts.
    fs::write(scratch.path("in.folded"), "app;hot 99998\nbrief;main 1\nshort;main 1\n").unwrap();
    let Graph { colours, samples, .. } = report(&scratch, "in.folded");
    assert_eq!(Vec::from_iter(colours.keys()), ["all", "app", "hot"]);
    assert_eq!(samples, 100_000);
}

#[test]
fn a_diff_is_coloured_by_total_time_and_every_box_is_visible() {
    let scratch = Scratch::default();
    fs::write(scratch.path("before.folded"), "app;main;old 82\napp;main;steady 18\n").unwrap();
    let after = "app;main;new;callee 81\napp;main;old 1\napp;main;steady 18\n";
    fs::write(scratch.path("after.folded"), after).unwrap();
    scratch.sh("$BIN diff before.folded after.folded");
    let diff = graph(&scratch.read("diff.svg"));
    let rgb = |name: &str| {
        let numbers = diff.colours[name].trim_matches(|it: char| !it.is_ascii_digit()).split(',');
        <[u8; 3]>::try_from(Vec::from_iter(numbers.map(|it| it.parse().unwrap()))).unwrap()
    };
    assert!(matches!(rgb("new"), [250..=255, 0..120, 0..120]) && rgb("callee") == rgb("new"));
    assert!(matches!(rgb("old"), [0..120, _, 250..=255]));
    assert!(
        matches!(rgb("steady"), [180..230, 180..230, 180..230]) && rgb("main") == rgb("steady")
    );
    assert_eq!(diff.boxes("new")[0].0, "new (81 samples, 81.00%;\n0.0% before, +81.0 points)");
}

#[test]
fn each_box_of_one_function_has_its_own_change() {
    let scratch = Scratch::default();
    fs::write(scratch.path("before.folded"), "app;a;f 90\napp;b;f 10\n").unwrap();
    fs::write(scratch.path("after.folded"), "app;a;f 50\napp;b;f 50\n").unwrap();
    scratch.sh("$BIN diff before.folded after.folded");
    let diff = graph(&scratch.read("diff.svg"));
    let change = |name| {
        let (tooltip, colour) = diff.boxes(name)[0];
        (tooltip.replacen(name, "f", 1), colour.clone())
    };
    assert_ne!(change("a").1, change("b").1);
    assert_eq!(diff.boxes("f"), [&change("a"), &change("b")]);
}

#[test]
fn a_name_is_never_read_as_syntax() {
    let scratch = Scratch::default();
    let names =
        ["a;b", "a:b", "f 7", "f", "f_[k]", "f\u{2061}", "-", "--", "# f", "\"f\"", "f\tid=x"];
    // Each is a root, a caller and a leaf.
    let stacks = names.iter().flat_map(|&it| [(vec![it], 1), (vec![it; 2], 1)]);
    fs::write(scratch.path("in.pb"), pprof::of_cpu_time(0, &Vec::from_iter(stacks))).unwrap();
    let graph = report(&scratch, "in.pb");
    for name in names {
        let boxes = graph.boxes(&name.replace('\t', "\u{fffd}"));
        let widths = Vec::from_iter(boxes.iter().map(|(tooltip, _)| samples_in(tooltip)));
        assert_eq!(widths, [2, 1], "{name}: {:?}", graph.tooltips);
        assert!(boxes.iter().all(|(_, colour)| colour.starts_with("rgb(245,")), "{boxes:?}");
    }
}

#[test]
fn a_long_package_follows_the_function() {
    let scratch = Scratch::default();
    let stack = "app;org.eclipse.jetty.server.Server.handle;java.util.List.size;com.sun.List.size 1\n\
        app;github.com/lib/pq.(*conn).query;net/http.HandlerFunc.ServeHTTP;regexp.Regexp.Match 1\n";
    fs::write(scratch.path("in.folded"), stack).unwrap();
    let graph = report(&scratch, "in.folded");
    let expected = [
        "List.size (com.sun)",
        "List.size (java.util)",
        "Server.handle (org.eclipse.jetty.server)",
        "all",
        "app",
        "net/http.HandlerFunc.ServeHTTP",
        "pq.(*conn).query (github.com/lib)",
        "regexp.Regexp.Match",
    ];
    assert_eq!(Vec::from_iter(graph.colours.keys()), expected);
    assert!(graph.boxes(expected[2])[0].0.contains("org.eclipse.jetty.server.Server.handle"));
}

#[test]
fn a_deep_graph_has_its_title_legend_and_widest_boxes_on_the_first_screen() {
    let scratch = Scratch::default();
    let stacks = format!("app;main;hot 99\napp;main{} 1\n", ";deep".repeat(500));
    fs::write(scratch.path("in.folded"), stacks).unwrap();
    scratch.sh("$BIN report -o out.svg in.folded");
    let svg = scratch.read("out.svg");
    let document = parse(&svg);
    for start in ["CPU profile", "100 samples", "native", "app", "main", "hot"] {
        let mut texts = document.descendants().filter(|node| node.has_tag_name("text"));
        let text = texts.find(|node| node.text().is_some_and(|it| it.starts_with(start)));
        let y: f64 = text.expect(start).attribute("y").unwrap().parse().unwrap();
        assert!(y < 200.0, "{start} is at {y}");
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
    assert_eq!(first.colours["bridge"], RED);
    assert!(first.subtitle.contains("are whole") && first.subtitle.contains("% truncated"));
    assert!(
        ["kernel", "broke the stack"].iter().all(|entry| first.legend.contains(&entry.to_string()))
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
    let script = r#"profile -F 499 --threads -o out.svg -o in.pb.gz -- ./renamed "$@""#;
    let outcome = scratch.spawn_with(script, &names).finish().succeeded();

    let symbol = "<a>:&\u{fffd}[2J\u{fffd}\u{fffd}]]>--_7";
    outcome.assert_share(90, |stack| stack.ends_with(symbol) && stack.split(';').count() == 5);
    let (usual, full) =
        (graph(&scratch.read("out.svg")), report(&scratch, "--threads --full-names in.pb.gz"));
    assert_eq!(usual.samples, outcome.samples());
    assert!(["<script>", "worker 7", "a;b"].iter().all(|&name| usual.colours.contains_key(name)));
    assert!(
        usual.tooltips.iter().any(|(it, _)| it.contains("<a>;&\u{fffd}[2J\u{fffd}\u{fffd}]]>-- 7"))
    );
    assert!(
        [symbol, "<script>", "worker_7", "a:b"].iter().all(|&it| full.colours.contains_key(it))
    );
    assert!(!outcome.stderr.contains('\x1b'));
}

#[test]
fn zoom_and_search_work_in_a_browser() {
    needs!(root, "gcc", "chromium");
    let scratch = Scratch::default();
    scratch.build("shapes");
    // This gives its tooltip a second line.
    scratch.sh("objcopy --redefine-sym leaf=leaf.isra.0 shapes");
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
    for key in ["growsDownwards", "resultInView", "callerShown", "otherHidden", "highlighted"] {
        assert_eq!(seen[key], true, "{seen}");
    }
    assert_eq!(seen["label"], "leaf ");
}
