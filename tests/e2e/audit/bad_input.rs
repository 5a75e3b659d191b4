//! Each bad input gets one line, and the others are still audited.

use std::fs;

use fp_profile_tests::{Scratch, needs};

use super::audit;

/// Overwrites bytes of a copy of `chain`.
fn patched(offset: &str, bytes: &str) -> String {
    format!("cp chain $f; printf '{bytes}' | dd of=$f bs=1 seek={offset} conv=notrunc status=none")
}

#[test]
fn each_names_its_cause() {
    needs!("gcc", "zip");
    let scratch = Scratch::default();
    scratch.build_chain("$FP");
    let unwind_data = "$((0x$(objdump -h chain | awk '$2 == \".eh_frame\" { print $6 }')))";
    // The size that the central directory claims for the first member.
    let claim_3_gib = "printf '\\0\\0\\0\\300' | dd of=$f bs=1 conv=notrunc status=none \
        seek=$(($(LC_ALL=C grep -obUaP 'PK\\x01\\x02' $f | tail -1 | cut -d: -f1) + 24))";
    let cases = [
        ("cut", "head -c 3000 chain > $f".into(), "cut off"),
        ("stub", "head -c 20 chain > $f".into(), "cut off"),
        ("headers", patched("54", "\\377"), "corrupt"),
        ("unwind", patched(unwind_data, &"\\177".repeat(64)), "corrupt"),
        ("narrow", "as --32 $W/i386.s -o i.o; ld -m elf_i386 i.o -o $f".into(), "32-bit"),
        ("riscv", patched("18", "\\363"), "only x86-64 and arm64"),
        ("loop", "ln -s $f $f".into(), "link loop"),
        ("pipe", "mkfifo $f".into(), "FIFO"),
        ("text", "echo hello > $f".into(), "not an ELF file"),
        ("missing", "true".into(), "no such file"),
        ("object.o", "gcc -c $W/bridge.c -o $f".into(), "object"),
        ("junk.whl", "echo hello > $f".into(), "not a zip"),
        ("huge.whl", "truncate -s 5G $f".into(), "the limit is 4 GiB"),
        ("bomb.whl", format!("zip -q $f chain; {claim_3_gib}"), "the limit is 2 GiB"),
    ];
    for (name, make, cause) in cases {
        scratch.sh(&format!("f={name}; {make}"));
        let audit = audit(&scratch, &format!("{name} libbridge.so"));
        assert_eq!((audit.verdict(), audit.files().len()), (("ok", 1), 1), "{name}");
        assert_eq!(audit.json["errors"][0]["path"], name);
        assert!(
            audit.stderr.lines().count() == 1 && audit.stderr.contains(cause),
            "{name}: {}",
            audit.stderr
        );
    }
}

#[test]
fn a_directory_may_hold_anything() {
    needs!("gcc");
    let scratch = Scratch::default();
    scratch.build_chain("$FP");
    scratch.sh("mkdir -p tree/deep; cp libbridge.so tree/deep/$'a\\e[2J\\xff.so'; cd tree
         echo text > notes; touch empty; mkfifo pipe; gcc -c $W/bridge.c
         ln -s nowhere dangling; ln -s .. deep/up; ln -s deep/a* alias.so");
    let audit = audit(&scratch, "tree");
    assert_eq!((audit.verdict(), audit.files().len()), (("ok", 0), 1));
    assert_eq!(audit.files()[0]["path"], "tree/deep/a\u{fffd}[2J\u{fffd}.so");
    assert!(
        audit.stderr.lines().count() == 2
            && audit.stderr.contains("loop")
            && audit.stderr.contains("FIFO")
    );
}

#[test]
fn no_damage_to_a_file_crashes_the_audit() {
    needs!("gcc");
    const COPIES: usize = 1500;
    let scratch = Scratch::default();
    scratch.sh("mkdir damaged; gcc -O2 -z noseparate-code $W/shapes.c -o intact");
    let intact = fs::read(scratch.path("intact")).unwrap();
    let mut state = 1u64;
    let mut random = move |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    for copy in 0..COPIES {
        let mut bytes = intact.clone();
        for _ in 0..=random(12) {
            let at = 4 + random(bytes.len() - 12);
            bytes[at..at + 1 + random(8)].fill([0, 0x7f, 0xff, random(256) as u8][random(4)]);
        }
        fs::write(scratch.path(format!("damaged/{copy}")), bytes).unwrap();
    }
    let audit = audit(&scratch, "--all-functions damaged");
    let errors = audit.json["errors"].as_array().unwrap().len();
    assert!(errors > 0 && audit.files().len() > COPIES / 2, "{errors} errors");
    assert!(audit.files().len() + errors > COPIES * 99 / 100);
}
