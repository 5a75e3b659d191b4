//! The summary leads with the program's own function, though all its time is in a library.

use fp_profile_tests::{Outcome, Running, Scratch, needs, python, workload};

use crate::GO_CACHE;

const OUTPUTS: &str = "-o out.folded --summary summary.json";

/// The program's folder, with the sources of `workloads/own`.
fn with_sources() -> Scratch {
    let scratch = Scratch::default();
    scratch.sh(&format!("cp -r {:?}/. .", workload("own")));
    scratch
}

/// The summary's first row of any table, without its shares.
#[track_caller]
fn first_row(outcome: &Outcome) -> &str {
    let row = outcome.stderr.lines().find_map(|line| line.rsplit_once("%  "));
    row.unwrap_or_else(|| panic!("{outcome}")).1
}

/// `row` is how the first row starts, and `call` a part of the library call that it names.
#[track_caller]
fn assert_leads(scratch: &Scratch, command: &str, row: &str, call: &str) -> Outcome {
    let recorded = scratch.record(&format!("-r -- {command}"));
    println!("{}", recorded.stderr);
    let (function, rest) = first_row(&recorded).split_at_checked(row.len()).unwrap_or_default();
    assert!(function == row && rest.contains(call), "{recorded}");
    assert!(recorded.stderr.lines().count() <= 30, "{recorded}");

    let stored = scratch.record(&format!("-r -o out.pb.gz -- {command}"));
    let read = scratch.run(&format!("$BIN report out.pb.gz {OUTPUTS}")).succeeded();
    assert!(first_row(&stored).starts_with(row), "{stored}");
    assert_eq!(first_row(&read), first_row(&stored));
    assert_eq!(read.summary["hottest_own"], stored.summary["hottest_own"]);
    recorded
}

#[test]
fn python_and_patterns() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = with_sources();
    let command = format!("{python:?} shop.py 1");
    let outcome = assert_leads(&scratch, &command, "checkout (shop.py), ", "% in dumps (json/");
    let first = &outcome.summary["hottest_own"][0];
    assert!(first["function"] == "checkout" && first["callee"] == "dumps", "{first}");
    assert_eq!(first["file"], scratch.path("shop.py").to_str().unwrap());
    assert!(2 * first["samples"].as_u64().unwrap() > outcome.samples(), "{first}");
    assert_eq!(first["samples"], first["total_samples"]);

    let report = |flags: &str| scratch.run(&format!("$BIN report out.pb.gz {OUTPUTS} {flags}"));
    let chosen = report("--own json/__init__ --own nowhere").succeeded();
    assert!(first_row(&chosen).starts_with("dumps (json/__init__.py)"), "{chosen}");
    assert_eq!(chosen.stderr.matches("matches nothing").count(), 1, "{chosen}");
    assert!(chosen.stderr.contains("--own \"nowhere\" matches nothing"), "{chosen}");
    assert!(!report("--own nowhere").succeeded().stderr.contains("Own function"));
    report("--own ''").failed(2, &["name or path"]);
}

#[test]
fn top_lists_own_code_or_one_language() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = with_sources();
    let shop = Running::start(scratch.command(python).args(["shop.py", "600"]));
    shop.let_run(0.3);
    let top =
        |flags: &str| scratch.run(&format!("$BIN top -F 499 -d 0.4 -p {} {flags}", shop.pid()));
    let rows = |flags| {
        let Outcome { code, stdout, stderr, .. } = top(flags);
        assert_eq!(code, Some(0), "{stderr}");
        Vec::from_iter(stdout.lines().filter_map(|it| Some(it.rsplit_once("%  ")?.1.to_owned())))
    };
    let own = rows("--only own");
    assert!(
        own[0].starts_with("checkout ") && own.iter().all(|it| it.contains("shop.py")),
        "{own:?}"
    );
    let in_python = rows("--only python");
    assert!(in_python[0].contains("(json/") && in_python.iter().all(|it| it.ends_with("Python")));
    assert_eq!(rows("--own dumps"), ["dumps (json/__init__.py)  Python"]);
    top("--only cobol").failed(2, &["own, python"]);
}

#[test]
fn shares_of_few_samples_say_so() {
    let scratch = Scratch::default();
    let summary = |stacks: &str| {
        std::fs::write(scratch.path("in.folded"), stacks).unwrap();
        scratch.run(&format!("$BIN report in.folded {OUTPUTS}")).succeeded().stderr
    };
    let few = summary("app;hot 22\napp;rare 3\n");
    assert!(few.contains("With only 25 samples, a share may be off by 20 points"), "{few}");
    let many = summary("app;hot 197\napp;rare 3\n");
    assert!(many.contains("hot\n") && many.contains("rare  (3 samples)\n"), "{many}");
    assert!(!many.contains("With only"), "{many}");
}

#[test]
#[ignore = "the rest of a matrix; `cargo xtask test --full` runs it"]
fn go() {
    needs!(root, "go");
    let scratch = with_sources();
    for flags in ["", "-trimpath -ldflags='-s -w'"] {
        scratch.sh(&format!("cd go; {GO_CACHE} GOPATH=$PWD/path go build {flags} -o ../shop"));
        assert_leads(&scratch, "./shop 1", "shop/cart.Checkout, ", "example.com/ledger.Balance");
    }
}

#[test]
#[ignore = "the rest of a matrix; `cargo xtask test --full` runs it"]
fn java() {
    needs!(root, "javac", "jar");
    let scratch = with_sources();
    scratch.sh("javac --release 11 -d . *.java; jar cfe 'the shop.jar' com.shop.web.Main com org");
    for command in ["java -cp . com.shop.web.Main 3", "java -jar 'the shop.jar' 3"] {
        assert_leads(&scratch, command, "com.shop.web.Main.checkout, ", "org.books.Ledger.balance");
    }
}

#[test]
#[ignore = "the rest of a matrix; `cargo xtask test --full` runs it"]
fn cpp() {
    needs!(root, "g++", "clang++");
    let scratch = with_sources();
    for compiler in ["g++ -O2 -g", "g++ -O2", "g++ -O2 -static", "clang++ -O2 -g"] {
        scratch.sh(&format!("{compiler} shop.cpp -o shop"));
        assert_leads(&scratch, "./shop 1", "shop::checkout", "");
    }
}

#[test]
#[ignore = "the rest of a matrix; `cargo xtask test --full` runs it"]
fn rust() {
    needs!(root, "rustc");
    let scratch = with_sources();
    let folder = "$PWD/.cargo/registry/src/index-0/price-ledger-1.0.0/src";
    for flags in ["-g", "-C strip=debuginfo"] {
        scratch.sh(&format!(
            "mkdir -p {folder}; cp ledger.rs {folder}/lib.rs
             rustc --edition 2021 -O {flags} --crate-type rlib --crate-name price_ledger {folder}/lib.rs
             rustc --edition 2021 -O {flags} --extern price_ledger=libprice_ledger.rlib shop.rs"
        ));
        assert_leads(&scratch, "./shop 1", "shop::checkout, ", "price_ledger::balance");
    }
}
