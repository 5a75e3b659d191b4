//! Symbols and DWARF that are not where the code is.

use fp_profile_tests::{Outcome, Scratch, needs};

use super::{assert_alpha, twins};

pub const SPLIT: &str = "objcopy --only-keep-debug alpha alpha.debug; strip alpha -o program";
const LINK: &str = "objcopy --add-gnu-debuglink=alpha.debug program";
pub const BUILD_ID: &str = "id=$(readelf -n alpha | sed -n 's|.*Build ID: ||p')";
pub const RUN: &str = "-F 999 -- ./program 0.7";

#[track_caller]
pub fn assert_has_dwarf(outcome: &Outcome) {
    assert_alpha(outcome);
    outcome.assert_share(95, |stack| stack.ends_with(";main;alpha;inlined_[i]"));
}

#[track_caller]
pub fn assert_nameless(outcome: &Outcome) {
    outcome.assert_share(98, |stack| stack.rsplit(';').next().unwrap().starts_with("program+0x"));
    outcome.assert_verdict("complete", 98);
}

#[test]
fn a_debug_link_is_followed_with_or_without_a_build_id() {
    needs!(root, "gcc");
    for (flags, place) in
        [("", "true"), ("-Wl,--build-id=none", "mkdir .debug; mv alpha.debug .debug")]
    {
        let scratch = twins(flags);
        scratch.sh(&format!("{SPLIT}; {LINK}; {place}"));
        assert_has_dwarf(&scratch.record(RUN));
    }
}

#[test]
fn a_debug_directory_may_have_build_id_folders_or_plain_copies() {
    needs!(root, "gcc");
    let scratch = twins("");
    scratch.sh(&format!(
        "{SPLIT}; {BUILD_ID}; install -D alpha.debug by-id/.build-id/${{id:0:2}}/${{id:2}}.debug
         install -D alpha copies/program"
    ));
    assert_nameless(&scratch.record(RUN));
    for directory in ["by-id", "copies"] {
        assert_has_dwarf(&scratch.record(&format!("--debug-dir {directory} {RUN}")));
    }
    scratch
        .run(&format!("profile --debug-dir missing {RUN}"))
        .failed(1, &["--debug-dir", "not a directory"]);
}

#[test]
fn compressed_sections_are_read() {
    needs!(root, "gcc");
    let scratch = twins("");
    for method in ["zlib", "zstd"] {
        scratch.sh(&format!("objcopy --compress-debug-sections={method} alpha program"));
        assert_has_dwarf(&scratch.record(RUN));
    }
}

#[test]
fn mini_debug_info_is_read() {
    needs!(root, "gcc", "xz");
    let scratch = twins("");
    scratch.sh(&format!("{SPLIT}; strip -g alpha.debug; xz alpha.debug; objcopy --add-section .gnu_debugdata=alpha.debug.xz program"));
    assert_alpha(&scratch.record(RUN));
}

#[test]
#[ignore = "slow"]
fn a_wrong_debug_file_lends_no_name() {
    needs!(root, "gcc");
    for flags in ["", "-Wl,--build-id=none"] {
        let scratch = twins(flags);
        scratch.sh(&format!("{SPLIT}; {LINK}"));
        for impostor in [
            "objcopy --only-keep-debug omega alpha.debug",
            "head -c 999 alpha > alpha.debug",
            "mkfifo alpha.debug",
        ] {
            scratch.sh(&format!("rm alpha.debug; {impostor}"));
            assert_nameless(&scratch.record(RUN));
        }
    }
}

#[test]
fn bad_dwarf_costs_only_its_own_detail() {
    needs!(root, "gcc");
    let scratch = twins("");
    scratch.sh(
        "yes junk | head -c 4096 > junk; objcopy --update-section .debug_info=junk alpha program",
    );
    let outcome = scratch.record(RUN);
    outcome.assert_share(98, |stack| stack.ends_with(";main;alpha"));
}

#[test]
fn a_unit_is_read_if_it_refers_to_another_or_is_not_in_the_index() {
    needs!(root, "gcc");
    let scratch = twins("-flto");
    for make in [
        "cp alpha program; readelf --debug-dump=abbrev program | grep DW_FORM_ref_addr",
        "objcopy --remove-section .debug_aranges alpha program",
    ] {
        scratch.sh(make);
        assert_has_dwarf(&scratch.record(RUN));
    }
}

#[test]
fn a_copy_of_a_function_that_the_linker_has_dropped_lends_no_name() {
    needs!(root, "gcc", "ld.gold");
    let scratch = Scratch::default();
    scratch.sh("compile=\"gcc -O2 -g $FP -ffunction-sections -c $W/named.c\"
         $compile -DNAME=alpha -o kept.o
         $compile -DNAME=omega -Dinlined=impostor -Dmain=unused -o dropped.o
         gcc -fuse-ld=gold -Wl,--icf=all kept.o dropped.o -o program
         test $(nm program | grep -E ' (alpha|omega)$' | cut -c-16 | uniq | wc -l) = 1");
    scratch.record(RUN).assert_share(95, |stack| stack.ends_with(";alpha;inlined_[i]"));
}

#[test]
fn the_debug_files_of_rpm_and_older_compressed_ones_are_read() {
    needs!(root, "gcc", "eu-strip");
    let scratch = twins("");
    for make in [
        "cp alpha program; eu-strip -f program.debug program",
        "objcopy --compress-debug-sections=zlib-gnu alpha program; readelf -S program | grep zdebug",
        "printf abc > link; objcopy --add-section .gnu_debuglink=link alpha program",
    ] {
        scratch.sh(make);
        assert_has_dwarf(&scratch.record(RUN));
    }
}

#[test]
fn split_dwarf_is_read_from_its_units_or_their_package() {
    needs!(root, "gcc", "dwp");
    let scratch = Scratch::default();
    let compile = |name, version| {
        format!(
            "gcc -O2 $FP -gdwarf-{version} -gsplit-dwarf -DNAME={name} -c $W/named.c -o private/unit.o"
        )
    };
    // The symbolizer may not enter the folder.
    scratch.sh("mkdir -m 700 private");
    for (version, place) in [
        (5, "true"),
        (5, "mv private/unit.dwo ."),
        (4, "rm unit.dwo; dwp -e program; rm private/unit.dwo"),
    ] {
        scratch
            .sh(&format!("{}; gcc private/unit.o -o program; {place}", compile("alpha", version)));
        assert_has_dwarf(&scratch.record(RUN));
    }
    // Another build's unit would put its own inlined functions there.
    scratch.sh(&format!("rm program.dwp; {} -Dinlined=impostor", compile("omega", 4)));
    scratch.record(RUN).assert_share(98, |stack| stack.ends_with(";main;alpha"));
}

#[test]
fn a_path_in_dwarf_reaches_no_file_that_the_program_s_owner_could_not() {
    needs!(root, "gcc", "chroot");
    let scratch = Scratch::default();
    scratch.sh("mkdir outside jail
        gcc -O2 $FP -g -gsplit-dwarf -DNAME=alpha -c $W/named.c -o $PWD/outside/unit.o
        gcc -static outside/unit.o -o program; cp program jail");
    let assert_has_none = |arguments| {
        scratch.record(arguments).assert_share(95, |stack| stack.ends_with(";main;alpha"));
    };
    assert_has_dwarf(&scratch.record(RUN));
    assert_has_none("-F 999 -- chroot jail /program 0.4");
    assert_has_dwarf(&scratch.record("-F 999 --debug-dir outside -- chroot jail /program 0.4"));
    scratch.sh("chown 1 program; chmod 600 outside/unit.dwo");
    assert_has_none(RUN);
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn names_that_dwz_has_moved_to_a_shared_file_are_read() {
    needs!(root, "gcc", "dwz");
    for form in ["-M $PWD/shared/common", "-r", "-5 -r"] {
        let scratch = twins("");
        scratch.sh(&format!(
            "mkdir -m 700 shared; dwz -m shared/common {form} alpha omega; {SPLIT}; {LINK}"
        ));
        assert_has_dwarf(&scratch.record(RUN));
        scratch.sh("rm shared/common");
        scratch.record(RUN).assert_share(98, |stack| stack.ends_with(";main;alpha"));
    }
}

#[test]
fn of_several_names_the_public_one_is_shown() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("aliases");
    for strip in ["true", "eu-strip -f aliases.debug aliases"] {
        scratch.sh(strip);
        let outcome = scratch.record("-F 999 -- ./aliases");
        for name in ["exported", "public_name", "strong_name"] {
            outcome.assert_share(20, |stack| stack.ends_with(&format!(";main;{name}")));
        }
    }
}
