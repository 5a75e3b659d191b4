//! Classes and verdicts for what compilers really emit.

use fp_profile_tests::{FRAME_POINTERS, Scratch, needs};

use super::audit;

const OMIT: &str = "-fomit-frame-pointer";

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn the_audit_foretells_what_the_judge_finds() {
    needs!(root, "gcc", "clang", "rustc");
    let scratch = Scratch::default();
    scratch.build("layers_main");
    let mut builds = Vec::new();
    for (level, keeps) in [(0, true), (0, false), (2, true), (2, false)] {
        let flags = if keeps { FRAME_POINTERS } else { OMIT };
        for compiler in ["gcc", "clang"] {
            let build = format!("{compiler} -O{level} {flags} -shared -fPIC $W/layers.c");
            builds.push((build, keeps, &["plain", "crowded", "growing"][..]));
        }
        let options = format!(
            "-C opt-level={level} -C force-frame-pointers={keeps} -C panic=abort -C force-unwind-tables -C debug-assertions=no"
        );
        builds.push((
            format!("rustc --edition 2024 --crate-type cdylib {options} $W/layers.rs"),
            keeps,
            &["plain", "crowded"],
        ));
    }
    let mut classes = std::collections::BTreeSet::new();
    for (build, keeps, functions) in builds {
        println!("{build}");
        scratch.sh(&format!("rm -f liblayers.so; {build} -o liblayers.so"));
        let audit = audit(&scratch, "--all-functions liblayers.so");
        assert_eq!(audit.verdict(), if keeps { ("ok", 0) } else { ("breaks", 3) });
        for function in functions {
            let class = audit.class(function);
            let expected = match class {
                "keeps" => format!(";main;caller;{function};work"),
                "skips" => format!(";main;[caller missing];{function};work"),
                _ => format!("layers_main;[truncated];{function};work"),
            };
            let outcome = scratch
                .record(&format!("-F 999 --no-inline -- ./layers_main ./liblayers.so {function}"));
            outcome.assert_share(85, |stack| stack.ends_with(&expected));
            if class != "keeps" {
                assert_eq!(outcome.culprits()[0]["effect"], class);
                assert_eq!(outcome.culprits()[0]["fix"], audit.files()[0]["fix"]);
            }
            classes.insert(class.to_owned());
        }
    }
    assert_eq!(Vec::from_iter(classes), ["keeps", "skips", "truncates"]);
}

#[test]
fn arm64_files_are_audited_from_here() {
    needs!("aarch64-linux-gnu-gcc", "clang", "ld.lld");
    let scratch = Scratch::default();
    for compiler in ["aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu -fuse-ld=lld"] {
        for level in ["-O0", "-O2", "-O2 -mbranch-protection=standard"] {
            for (flags, verdict) in [(FRAME_POINTERS, ("ok", 0)), (OMIT, ("breaks", 3))] {
                println!("{compiler} {level} {flags}");
                scratch.sh(&format!("{compiler} {level} {flags} -shared -fPIC $W/layers.c -o lib.so; aarch64-linux-gnu-strip lib.so -o bare.so"));
                assert_eq!(audit(&scratch, "bare.so").verdict(), verdict);
                let audit = audit(&scratch, "--all-functions lib.so");
                assert_eq!(audit.verdict(), verdict);
                assert_eq!(audit.class("growing"), "keeps");
                assert_eq!(audit.class("plain") == "keeps", flags == FRAME_POINTERS);
                if flags == OMIT && level != "-O0" {
                    // Clang saves x29 beside x30 here and then puts data in it. GCC leaves it alone.
                    let class = if compiler.starts_with("clang") { "truncates" } else { "skips" };
                    assert_eq!(audit.class("crowded"), class);
                }
            }
        }
    }
}

#[test]
fn correct_builds_raise_no_false_alarm() {
    needs!("gcc", "g++", "clang", "ld.lld", "mold", "aarch64-linux-gnu-gcc", "rustc");
    let scratch = Scratch::default();
    for build in [
        // Realigned frames, a frameless leaf, PLT stubs and start-up code.
        "gcc -O2 $FP $W/shapes.c",
        "gcc -O2 $FP -no-pie -fuse-ld=lld $W/shapes.c",
        "clang -w -O2 $FP -fuse-ld=mold $W/shapes.c",
        "aarch64-linux-gnu-gcc -O2 $FP $W/chain.c $W/bridge.c",
        // Cold parts.
        "g++ -O2 $FP $W/threads.cpp",
        "rustc -O -C force-frame-pointers=yes $W/threads.rs",
    ] {
        println!("{build}");
        scratch.sh(&format!(
            "{build} -o program; strip program -o bare || aarch64-linux-gnu-strip program -o bare"
        ));
        for file in ["program", "bare"] {
            let audit = audit(&scratch, &format!("--strict {file}"));
            assert_eq!(audit.verdict(), ("ok", 0), "{}", audit.json);
            assert!(audit.files()[0]["call_sites"].as_u64().unwrap() > 3);
        }
    }
}

#[test]
fn without_unwind_data_prologues_decide_and_without_symbols_nothing_does() {
    needs!("gcc");
    let scratch = Scratch::default();
    for (flags, verdict, class) in
        [(FRAME_POINTERS, ("ok", 0), "keeps"), (OMIT, ("breaks", 3), "truncates")]
    {
        scratch.sh(&format!("gcc -O2 {flags} -fno-asynchronous-unwind-tables $W/layers.c $W/layers_main.c -o program; strip program -o bare"));
        let audit_of = |arguments| audit(&scratch, arguments);
        let unstripped = audit_of("--all-functions program");
        assert_eq!((unstripped.verdict(), unstripped.class("crowded")), (verdict, class));
        assert_eq!(audit_of("bare").verdict(), ("no_evidence", 0));
        assert_eq!(audit_of("--strict bare").verdict(), ("no_evidence", 3));
    }
}

#[test]
fn a_leaf_is_harmless_unless_it_uses_the_register() {
    needs!("gcc");
    let scratch = Scratch::default();
    for (clobber, verdict, class) in
        [("rax", ("ok", 0), "leaf"), ("rbp", ("breaks", 3), "truncates")]
    {
        let source = format!(r#"void f(void) {{ __asm__ volatile("" ::: "{clobber}"); }}"#);
        scratch.sh(&format!("echo '{source}' | gcc -O2 -shared -s -xc - -o lib.so"));
        let audit = audit(&scratch, "--all-functions lib.so");
        assert_eq!((audit.verdict(), audit.class("f")), (verdict, class));
    }
}

#[test]
fn assembly_is_told_that_flags_will_not_help() {
    needs!("gcc");
    let scratch = Scratch::default();
    let body = ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax; push %rbp; .cfi_offset %rbp, -16; \
        xor %ebp, %ebp; pop %rbp; ret; .cfi_endproc";
    scratch.sh(&format!("echo '.globl f; .type f, @function; f: {body}; .size f, . - f' | gcc -shared -z noexecstack -xassembler - -o lib.so"));
    assert_eq!(
        audit(&scratch, "lib.so").files()[0]["fix"],
        "hand-written assembly; flags will not help"
    );
}
