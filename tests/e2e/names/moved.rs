//! Code that is no longer where it was mapped.

use fp_profile_tests::{Scratch, needs};

use super::{attach, start, twins};

#[test]
#[ignore = "takes a quarter of a minute"]
fn text_on_huge_pages_keeps_its_names_and_its_frames() {
    needs!(root, "gcc", "ld.lld");
    let scratch = Scratch::default();
    for linker in ["", "-no-pie", "-fuse-ld=lld"] {
        scratch.sh(&format!("gcc -O2 $FP {linker} $W/moved.c -o moved"));
        for how in ["mprotect", "mremap", "filled-late", "filled-late-callers"] {
            println!("{linker} {how}");
            let launched = scratch.record(&format!("-F 999 -- ./moved {how} 0.3"));
            let attached = attach(&scratch, &start(&scratch, &format!("./moved {how} 60")), "");
            for outcome in [launched, attached] {
                let leaf = if how.ends_with("callers") { "unmoved" } else { "leaf" };
                outcome.assert_share(90, |it| it.ends_with(&format!(";main;outer;middle;{leaf}")));
                outcome.assert_none(|stack| stack.contains("[jit]"));
            }
        }
    }
}

#[test]
fn an_unloaded_library_lends_no_name_to_what_takes_its_place() {
    needs!(root, "gcc");
    let scratch = twins("-shared -fPIC");
    scratch.build("moved");
    scratch.sh("mv alpha libalpha.so");
    let outcome = scratch.record("-F 999 --no-inline -- ./moved unloaded 0.6");
    outcome.assert_share(80, |stack| stack.ends_with(";after_unload;[jit]_[j]"));
    outcome.assert_share(10, |stack| stack.ends_with(";after_unload;alpha"));
}

#[test]
fn an_unloaded_library_lends_no_name_to_a_caller_either() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("moved");
    scratch.sh("echo '.globl relay; .type relay, @function; .balign 64
        relay: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret; .size relay, 8
        .fill 56, 1, 0x90' | gcc -shared -z noexecstack -x assembler - -o librelay.so");
    let outcome = scratch.record("-F 999 --no-inline -- ./moved relayed 1.5");
    outcome.assert_share(20, |stack| stack.ends_with(";relayed;[jit]_[j];unmoved"));
    outcome.assert_none(|stack| stack.contains(";relay;"));
}
