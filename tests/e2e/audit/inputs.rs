//! What can be audited, and how the result is shown.

use fp_profile_tests::{Running, Scratch, needs};

use super::audit;

fn broken_chain() -> Scratch {
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    scratch
}

#[test]
fn deps_follows_the_loader() {
    needs!("gcc");
    let scratch = broken_chain();
    assert_eq!(audit(&scratch, "chain").verdict(), ("ok", 0));
    let audit_of_all = audit(&scratch, "--deps chain");
    assert_eq!((audit_of_all.files().len(), audit_of_all.code), (4, 3));
    assert_eq!(audit_of_all.file("libbridge.so")["verdict"], "breaks");
    assert!(audit_of_all.file("libc.so.6")["call_sites"].as_u64().unwrap() > 10_000);

    scratch.sh("rm libbridge.so");
    let missing = audit(&scratch, "--deps chain");
    assert_eq!(missing.code, 1);
    assert!(missing.stderr.contains("needs libbridge.so, which was not found"));
}

#[test]
fn a_live_process_is_audited_as_it_runs_and_without_root() {
    needs!(root, "gcc", "setpriv");
    let scratch = broken_chain();
    let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let process =
        Running::start(scratch.command("sh").args(["-c", &format!("exec {as_nobody} ./chain 60")]));
    process.let_run(0.05);
    let own = scratch.run(&format!(
        "cp $BIN fp-profile; {as_nobody} ./fp-profile audit -v -p {}",
        process.pid()
    ));
    assert!(
        own.code == Some(3) && own.stdout.contains("truncates  bridge\n"),
        "{}{}",
        own.stdout,
        own.stderr
    );

    scratch.sh("gcc -O2 -shared -fPIC $FP $W/bridge.c -o new.so; mv new.so libbridge.so");
    assert_eq!(
        audit(&scratch, &format!("--pid {}", process.pid())).file("libbridge.so")["verdict"],
        "breaks"
    );
}

#[test]
fn thresholds_and_opt_outs_decide_the_exit_status() {
    needs!("gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -c $W/bridge.c; gcc -O2 $FP $W/chain.c bridge.o -o mixed");
    assert_eq!(audit(&scratch, "mixed").verdict(), ("breaks", 3));
    assert_eq!(audit(&scratch, "--min-linked 70 mixed").verdict(), ("ok", 0));
    let ignored = audit(&scratch, "--ignore 'mix*' $PWD/mixed");
    assert_eq!((ignored.verdict(), &ignored.files()[0]["ignored"]), (("breaks", 0), &true.into()));
    assert_eq!(audit(&scratch, "--ignore 'other*' mixed").code, 3);
}

#[test]
fn the_table_is_worst_first_and_names_functions_on_request() {
    needs!("gcc");
    let scratch = broken_chain();
    let table = scratch.run("$BIN audit chain libbridge.so").stdout;
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows: Vec<_> = table.lines().map(words).collect();
    assert_eq!(rows[1], "breaks 0.0% of 1 1 of 1 libbridge.so");
    assert!(
        rows[2].starts_with("ok 100.0% of ") && rows[3].starts_with("fix: rebuild with -fno-omit"),
        "{table}"
    );
    assert!(!table.contains(" bridge\n"));
    assert!(scratch.run("$BIN audit -v libbridge.so").stdout.contains("truncates  bridge\n"));
}

#[test]
fn debian_binaries_break_and_are_named_by_package() {
    needs!("redis-server", "dpkg");
    let scratch = Scratch::default();
    let audit = audit(&scratch, "--deps /usr/bin/redis-server");
    for (path, package) in [("redis-server", "redis-tools"), ("libc.so.6", "libc6")] {
        assert_eq!(
            (&audit.file(path)["verdict"], &audit.file(path)["package"]),
            (&"breaks".into(), &package.into())
        );
    }
}
