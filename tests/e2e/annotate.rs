//! `annotate`: a function's lines and instructions, and when they cannot be trusted.

use std::fs;

use fp_profile_tests::{Outcome, Scratch, needs};

fn annotate(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.run(&format!("$BIN annotate {arguments} out.pb.gz"))
}

#[track_caller]
fn listing(scratch: &Scratch, arguments: &str) -> String {
    let outcome = annotate(scratch, arguments);
    assert_eq!(outcome.code, Some(0), "{outcome}");
    outcome.stdout
}

/// The row with the largest percentage at `column`.
#[track_caller]
fn hottest(listing: &str, column: usize) -> &str {
    let share =
        |row: &str| row.get(column..column + 6)?.strip_suffix('%')?.trim().parse::<f64>().ok();
    let rows = listing.lines().filter_map(|row| Some((share(row)?, row)));
    rows.max_by(|one, other| one.0.total_cmp(&other.0)).unwrap_or_else(|| panic!("{listing}")).1
}

const SELF: usize = 0;
const TOTAL: usize = 8;

fn record_loop(scratch: &Scratch, compiler: &str, seconds: f64) {
    scratch.sh(&format!("cp $W/hot_loop.cpp $W/spin.h .; {compiler} $FP hot_loop.cpp -o app"));
    scratch.record(&format!("-F 999 -o out.pb.gz -o kept.folded -- ./app {seconds}"));
}

#[test]
fn the_hottest_instruction_is_the_one_that_perf_finds() {
    needs!(root, "g++", "perf");
    let scratch = Scratch::default();
    record_loop(&scratch, "g++ -O2 -g", 0.6);
    let by_perf = scratch.sh("perf record -q -N -e cpu-clock -F 999 -o perf.data ./app 0.6
         perf annotate -i perf.data --stdio --no-source");
    // The hottest function comes first.
    let rows = by_perf.split("Percent").nth(1).expect(&by_perf).lines().filter_map(|row| {
        let mut cells = row.split(':').map(str::trim);
        Some((cells.next()?.parse::<f64>().ok()?, u64::from_str_radix(cells.next()?, 16).ok()?))
    });
    let (_, address) = rows.max_by(|one, other| one.0.total_cmp(&other.0)).expect(&by_perf);
    let ours = listing(&scratch, "--asm checksum");
    let found = hottest(&ours, SELF).split_whitespace().nth(1).unwrap();
    assert_eq!(found, format!("{address:x}"), "{ours}{by_perf}");
    assert!(ours.contains("div") && ours.contains("has the profile's build id"), "{ours}");

    let source = listing(&scratch, "shop::checksum");
    assert!(source.contains("older than the binary") && !source.contains("warning"), "{source}");
    assert!(source.contains("// hot") && !source.contains("total("), "{source}");
    let caller = listing(&scratch, "'shop::total(int)'");
    assert!(hottest(&caller, TOTAL).ends_with("// three quarters"), "{caller}");
    let several = annotate(&scratch, "total").failed(1, &["names 2 functions"]).stderr;
    assert!(several.contains("total(int)") && several.contains("total(long)"), "{several}");
    let none = annotate(&scratch, "chekcsum").failed(1, &["no function named"]).stderr;
    assert!(none.contains("shop::checksum"), "{none}");
    scratch.run("$BIN annotate checksum kept.folded").failed(1, &["no lines", "-o FILE.pb.gz"]);
    scratch.run("$BIN annotate --asm checksum kept.folded").failed(1, &["-o FILE.pb.gz"]);
    assert_eq!(scratch.sh("zcat out.pb.gz | grep -ac '// hot' || true"), "0\n");

    scratch.sh("echo >> hot_loop.cpp; mv app kept; g++ -O1 hot_loop.cpp -o app");
    let changed = listing(&scratch, "checksum");
    assert!(changed.contains("has changed since the recording began, and may not"), "{changed}");
    annotate(&scratch, "--asm checksum").failed(1, &["another build", "--binary"]);
    assert_eq!(listing(&scratch, "--asm checksum --binary kept"), ours);
}

#[test]
fn a_source_is_checked_by_its_checksum_and_read_with_the_callers_rights() {
    needs!(root, "clang++");
    let scratch = Scratch::default();
    record_loop(&scratch, "clang++ -O0 -gdwarf-5", 0.2);
    scratch.sh("chmod 600 hot_loop.cpp");
    let as_root = listing(&scratch, "checksum");
    assert!(as_root.contains("has the checksum") && as_root.contains("// hot"), "{as_root}");
    let by_sudo = scratch.sh("SUDO_UID=65534 SUDO_GID=65534 $BIN annotate checksum out.pb.gz");
    assert!(by_sudo.contains("permission denied") && !by_sudo.contains("// hot"), "{by_sudo}");

    scratch.sh("mkdir -p old/src; cp hot_loop.cpp old/src; sed -i s/hot/cold/ hot_loop.cpp");
    let edited = listing(&scratch, "checksum");
    assert!(edited.contains("checksum is not the one") && !edited.contains("// cold"), "{edited}");
    assert!(listing(&scratch, "checksum --source-dir old").contains("has the checksum"));
    scratch.sh("rm hot_loop.cpp; mkfifo hot_loop.cpp");
    assert!(listing(&scratch, "checksum").contains("a FIFO, not a regular file"));
}

/// `text` has a function `work`, whose hottest line ends in `hot`.
#[track_caller]
fn assert_hot_line(file: &str, text: &str, build: &str, command: &str) -> String {
    let scratch = Scratch::default();
    fs::create_dir_all(scratch.path(file).parent().unwrap()).unwrap();
    fs::write(scratch.path(file), text).unwrap();
    scratch.sh(build);
    scratch.record(&format!("-r -F 499 -o out.pb.gz -- {command}"));
    let source = listing(&scratch, "work");
    assert!(hottest(&source, TOTAL).ends_with("hot"), "{source}");
    source
}

#[test]
fn python_has_its_lines() {
    needs!(root, "python3");
    let text = "def work():\n    sum(range(100))\n    sum(range(20_000_000))  # hot\n\nwork()\n";
    let source = assert_hot_line("app.py", text, "", "/usr/bin/python3 app.py");
    assert!(source.contains("def work") && source.contains("older than the recording"), "{source}");
}

#[test]
fn javascript_has_its_lines() {
    needs!(root, "node");
    let text = "function work(text) {\n  const length = text.length;\n  \
                return JSON.parse(text).length + length; // hot\n}\n\
                const text = JSON.stringify(Array(100).fill(1.5));\n\
                for (let i = 0; i < 200_000; i++) work(text);\n";
    // Only optimized code has lines.
    assert_hot_line("app.js", text, "", "node app.js");
}

#[test]
#[ignore = "compiles Go's library"]
fn go_has_its_lines() {
    needs!(root, "go");
    let text = "package main\n\nimport \"crypto/sha512\"\n\n//go:noinline\nfunc work() byte {\n\
                \tdata := make([]byte, 1<<20)\n\tfor i := 0; i < 200; i++ {\n\
                \t\tdata[0] = sha512.Sum512(data)[0] // hot\n\t}\n\treturn data[0]\n}\n\n\
                func main() { work() }\n";
    assert_hot_line(
        "app.go",
        text,
        &format!("{} go build -o app app.go", crate::GO_CACHE),
        "./app",
    );
}

#[test]
#[ignore = "starts two JVMs"]
fn a_java_source_is_found_by_its_package() {
    needs!(root, "java", "javac");
    let text = "package com.shop;\npublic class Cart {\n  static int work(int[] all) {\n    \
                all = new java.util.Random(1).ints(all.length).sorted().toArray(); // hot\n    \
                return all[0];\n  }\n  public static void main(String[] words) {\n    \
                for (int i = 0; i < 5; i++) work(new int[1000000]);\n  }\n}\n";
    let build = "javac -d classes src/com/shop/Cart.java; mkdir bank; echo >bank/Cart.java";
    let source =
        assert_hot_line("src/com/shop/Cart.java", text, build, "java -cp classes com.shop.Cart");
    assert!(source.contains("src/com/shop/Cart.java was found by its name"), "{source}");
}
