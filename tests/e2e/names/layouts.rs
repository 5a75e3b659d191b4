//! Linkers, C libraries and languages.

use fp_profile_tests::{Scratch, needs};

use super::{assert_alpha, attach, start};
use crate::GO_CACHE;

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn every_layout_has_right_names_and_whole_stacks() {
    needs!(root, "gcc", "ld.lld", "mold", "musl-gcc");
    let scratch = Scratch::default();
    for compiler in [
        "gcc -pie",
        "gcc -no-pie",
        "gcc -static",
        "gcc -static-pie",
        "gcc -no-pie -Wl,-Ttext-segment=0x10000000",
        "gcc -fuse-ld=lld -pie -Wl,--image-base=0x200000",
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=mold",
        "musl-gcc",
        "musl-gcc -static",
    ] {
        println!("{compiler}");
        scratch.sh(&format!("{compiler} -O2 $FP -DNAME=alpha $W/named.c -o alpha"));
        let outcome = attach(&scratch, &start(&scratch, "./alpha 60"), "--no-inline");
        assert_alpha(&outcome);
        outcome.assert_verdict("complete", 98);
    }
}

#[test]
fn short_names_cold_parts_and_labels_mislead_nobody() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -g $FP $W/awkward_names.c -o awkward; nm awkward | grep split.cold");
    let outcome = scratch.record("-F 999 -- ./awkward");
    for ending in [";main;f", ";main;split;inlined_[i]", ";main;labelled"] {
        outcome.assert_share(25, |stack| stack.ends_with(ending));
    }
}

#[test]
fn go_is_complete_with_its_frameless_leaves() {
    needs!(root, "go");
    let scratch = Scratch::default();
    scratch.sh(&format!("{GO_CACHE} GOPATH=$PWD/path go build -o goroutine $W/goroutine.go"));
    let outcome = scratch.record("-F 499 --no-inline -- ./goroutine");
    // Besides the 3% for start-up and the clock, Go's scheduler takes up to 9% of the samples.
    let in_leaf = |stack: &str| stack.ends_with("main.leaf");
    outcome.assert_share(88, in_leaf);
    outcome.assert_none(|stack| {
        in_leaf(stack)
            && !(stack.starts_with("goroutine;runtime.goexit")
                && stack.ends_with(";main.work;main.leaf"))
    });
    outcome.assert_verdict("complete", 97);
}

#[test]
fn the_vdso_has_names() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("shapes");
    let outcome = scratch.record("-F 999 --no-inline -- ./shapes vdso 1");
    let hottest = &outcome.summary["hottest"][0];
    assert_eq!(hottest["file"], "[vdso]");
    assert!(hottest["function"].as_str().unwrap().ends_with("clock_gettime"), "{outcome}");
    outcome.assert_share(98, |stack| !stack.contains("+0x"));
}

#[test]
fn a_stripped_function_borrows_no_name_and_the_summary_says_what_would_help() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh(
        "gcc -O2 $FP -DNAME=alpha -DHIDDEN -rdynamic -fno-toplevel-reorder $W/named.c -o alpha",
    );
    let address = scratch.sh("nm alpha | sed -n 's/^0*\\(.*\\) t alpha$/\\1/p'; strip alpha");
    let outcome = scratch.record("-F 999 -- ./alpha 1");
    outcome.assert_share(98, |stack| stack.ends_with(&format!(";main;alpha+0x{}", address.trim())));
    outcome.assert_none(|stack| stack.contains("neighbour"));
    let unnamed = &outcome.summary["names"]["unnamed_by_file"][0];
    assert!(unnamed["file"].as_str().unwrap().ends_with("/alpha"));
    outcome.assert_percent(98, unnamed["frames"].as_u64().unwrap(), "unnamed");
    assert!(
        outcome.stderr.contains("% in alpha\n        it is stripped: install its debug symbols"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_32_bit_process_is_labelled_and_not_misread() {
    needs!(root, "as", "ld");
    let scratch = Scratch::default();
    scratch.sh("as --32 $W/i386.s -o i386.o; ld -m elf_i386 i386.o -o i386");
    let outcome = scratch.record("-F 999 -- ./i386");
    outcome.assert_share(98, |stack| stack == "i386;[unverified];[unsupported 32-bit code]");
    outcome.assert_verdict("unverified", 100);
}
