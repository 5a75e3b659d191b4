//! A bundle's frames have the names, files and lines of its sources, or else a note says why not.

use std::path::Path;

use fp_profile_tests::{Outcome, Scratch, may_run, needs, other_versions};

use super::node::node;
use super::{attach, line_of, plain, start};

/// A TypeScript project, and the commands that build and run it.
struct Project {
    scratch: Scratch,
    esbuild: String,
    node: String,
}

impl Project {
    fn new() -> Option<Self> {
        let esbuild =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../profiler/web/node_modules/.bin/esbuild");
        may_run(esbuild.exists(), "esbuild").then_some(())?;
        let (node, scratch) = (node()?, Scratch::default());
        scratch.sh("mkdir -p src node_modules/pricing; cp $W/checkout.ts src
            cp $W/pricing.js node_modules/pricing/index.js");
        let esbuild = format!("PATH='{}':$PATH '{}'", node.parent()?.display(), esbuild.display());
        Some(Self { scratch, esbuild, node: format!("'{}'", node.display()) })
    }

    fn bundle(&self, file: &str, flags: &str) {
        let esbuild = &self.esbuild;
        self.scratch.sh(&format!(
            "{esbuild} src/checkout.ts --bundle --platform=node --outfile=dist/{file} {flags}"
        ));
    }

    fn record(&self, command: &str, options: &str) -> Outcome {
        attach(&self.scratch, &start(&self.scratch, command), options, 0.4)
    }
}

#[track_caller]
fn assert_original_names(outcome: &Outcome) {
    let arrow = format!("(anonymous:{})", line_of("checkout.ts", "the arrow"));
    for (percent, callers) in [
        (50, &["priceBasket"][..]),
        (2, &["applyDiscount"]),
        (2, &[&arrow, "Invoice"]),
        (2, &[&arrow, "render", "_#round"]),
    ] {
        let callers =
            String::from_iter(callers.iter().map(|name| format!(";{name} (checkout.ts)")));
        let path = format!(";serveRound (checkout.ts){callers};computeQuote (index.js)");
        outcome.assert_share(percent, |stack| {
            let stack = plain(stack);
            Vec::from_iter(stack.split(';').filter(|it| !it.starts_with("Builtins_")))
                .join(";")
                .contains(&path)
        });
    }
    assert!(!outcome.stderr.contains("source map"), "{outcome}");
}

#[test]
fn a_minified_bundle_has_its_original_names_and_lines() {
    needs!(root);
    let Some(project) = Project::new() else { return };
    project.bundle("server.js", "--minify --sourcemap");
    let process = start(&project.scratch, &format!("{} dist/server.js", project.node));
    assert_original_names(&attach(&project.scratch, &process, "", 0.4));
    let [call, looping] =
        [("checkout.ts", "the library's call"), ("pricing.js", "the library's loop")]
            .map(|(file, comment)| line_of(file, comment));
    let outcome = attach(&project.scratch, &process, "--lines", 0.3);
    outcome
        .assert_share(20, |stack| stack.contains(&format!(";computeQuote (index.js:{looping})")));
    let right = format!(";priceBasket (checkout.ts:{call})");
    outcome.assert_none(|it| {
        it.contains(";priceBasket (checkout.ts:") && it.contains("Quote") && !it.contains(&right)
    });
}

#[test]
fn an_async_function_that_was_compiled_to_a_generator_keeps_its_name() {
    needs!(root);
    let Some(project) = Project::new() else { return };
    project.bundle("server.js", "--minify --sourcemap --target=es2016");
    let outcome = project.record(&format!("{} dist/server.js", project.node), "");
    outcome.assert_share(2, |it| plain(it).contains(";applyDiscount (checkout.ts);computeQuote"));
    let own = outcome.summary["hottest_own"].as_array().unwrap();
    assert!(
        own.iter().all(|it| it["file"].as_str().unwrap().ends_with("checkout.ts")),
        "{outcome}"
    );
}

#[test]
fn a_map_is_read_from_the_root_of_its_process() {
    needs!(root, "unshare");
    let Some(project) = Project::new() else { return };
    project.bundle("server.mjs", "--minify --sourcemap --format=esm --charset=utf8");
    // Outside, the same paths have another build. The map is as an editor on Windows would save it.
    project
        .scratch
        .sh(r"mv dist 'in side'; sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' 'in side/server.mjs.map'");
    project.bundle("server.mjs", "--sourcemap --format=esm");
    let inside = r#"mount --bind "in side" dist; exec "$0" dist/server.mjs"#;
    assert_original_names(
        &project.record(&format!("unshare -m sh -ec '{inside}' {}", project.node), ""),
    );
}

#[test]
fn a_map_that_cannot_be_trusted_leaves_the_bundles_names_and_a_note() {
    needs!(root);
    let Some(project) = Project::new() else { return };
    let faults = [
        ("missing", "is missing"),
        ("corrupt", "is corrupt"),
        ("old", "is of another build"),
        ("aged", "is of another build"),
        ("replaced", "is of another build"),
        ("large", "is too large"),
        ("private", "could not be read"),
        ("pipe", "could not be read"),
    ];
    project.bundle("inline.js", "--minify --sourcemap=inline");
    project.bundle("good.js", "--minify --sourcemap");
    project.scratch.sh("sed -i 's/^function priceBasket/export const added = process.pid + 1;\\n&/' src/checkout.ts");
    project.bundle("next.js", "--minify --sourcemap");
    let names = faults.map(|(name, _)| name).join(" ");
    project.scratch.sh(&format!(
        r#"cd dist; for n in {names}; do sed s/good.js/$n.js/ good.js >$n.js; cp good.js.map $n.js.map; done
        rm missing.js.map pipe.js.map; mkfifo pipe.js.map; truncate -s 500 corrupt.js.map
        touch -d yesterday aged.js.map; cp next.js.map old.js.map; truncate -s 65M large.js.map; chown 1 private.js.map; chmod 600 private.js.map
        echo 'const all = process.argv.slice(2).map((name) => require(`./${{name}}.js`)); console.log("ready");
              for (;;) for (const each of all) each.serveRound();' >all.js"#
    ));
    let command = format!("env AS_LIBRARY=1 {} dist/all.js inline {names}", project.node);
    let process = start(&project.scratch, &command);
    // The new build's map fits the script that runs, but is not its map.
    project.scratch.sh(
        "cd dist; sed -i s/1e6/2e6/ replaced.js; sed -i s/priceBasket/priceOther/g replaced.js.map",
    );
    let outcome = attach(&project.scratch, &process, "", 0.5);
    for (name, fault) in faults {
        let said = Vec::from_iter(outcome.stderr.split_whitespace()).join(" ");
        assert!(said.contains(&format!("/dist/{name}.js {fault}")), "{name}\n{outcome}");
        // Each copy is compiled at its own pace, so their shares differ tenfold.
        assert!(
            outcome.count(|it| plain(it).ends_with(&format!(" ({name}.js)"))) > 0,
            "{name}\n{outcome}"
        );
    }
    assert!(outcome.count(|it| it.contains(";priceBasket (checkout.ts)")) > 0, "{outcome}");
    outcome.assert_none(|stack| stack.contains("priceOther"));
}

#[test]
fn the_map_of_a_build_with_every_word_in_the_same_place_is_refused() {
    needs!(root);
    let Some(project) = Project::new() else { return };
    project.bundle("number.js", "--minify --sourcemap");
    project.bundle("id.js", "--minify --sourcemap");
    project.scratch.sh("sed -i 's/1e5/2e5/; s/priceBasket/priceOther/' src/checkout.ts");
    project.bundle("twin.js", "--minify --sourcemap");
    project.scratch.sh(r#"cd dist; cp twin.js.map number.js.map
        sed -i '$i //# debugId=1' id.js; sed -i '1s/{/{"debugId":"2",/' id.js.map"#);
    for script in ["number.js", "id.js"] {
        let outcome = project.record(&format!("{} dist/{script}", project.node), "");
        let said = Vec::from_iter(outcome.stderr.split_whitespace()).join(" ");
        assert!(said.contains(&format!("/dist/{script} is of another build")), "{outcome}");
        outcome.assert_none(|stack| stack.contains("checkout.ts"));
    }
}

#[test]
#[ignore = "a full run has the other versions"]
fn each_kind_of_bundle_is_mapped_in_each_version() {
    needs!(root);
    let Some(project) = Project::new() else { return };
    for flags in [
        "--sourcemap --keep-names",
        "--minify --keep-names --sourcemap=inline",
        "--minify --sourcemap --sources-content=false",
    ] {
        project.bundle("server.js", flags);
        for node in other_versions("node") {
            assert_original_names(
                &project.record(&format!("'{}' dist/server.js", node.display()), ""),
            );
        }
    }
}

#[test]
fn the_summary_of_a_minified_bundle_leads_with_the_function_that_calls_the_library() {
    needs!(root);
    let Some(project) = Project::new() else { return };
    project.scratch.sh("echo 'setTimeout(process.exit, 1200);' >>src/checkout.ts");
    project.bundle("server.js", "--minify --sourcemap=external");
    let outcome = project.scratch.record(&format!("-r -- {} dist/server.js", project.node));
    let (_, row) = outcome.stderr.lines().find_map(|line| line.rsplit_once("%  ")).unwrap();
    println!("{}", outcome.stderr);
    assert!(row.starts_with("priceBasket (checkout.ts), "), "{outcome}");
    assert!(row.contains("in computeQuote ("), "{outcome}");
}
