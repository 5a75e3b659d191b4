//! The rule on frames as real programs have them.

use super::*;
use crate::profile::language::{JAVA, JAVASCRIPT, PYTHON};
use crate::profile::{Labels, Marker, SampleKey, Stack, State, Verdict, golden};

fn native(name: &str, file: &str, source: &str) -> Frame {
    let source = Some(source.into()).filter(|_| !source.is_empty());
    Frame { source, ..Frame::new(Role::Native, name).in_file(file) }
}

fn are_own(rule: &OwnRule, frames: &[Frame]) -> Vec<bool> {
    let mut profile = Profile::default();
    let ids = Vec::from_iter(frames.iter().map(|frame| profile.intern(frame.clone())));
    let own = rule.apply(&profile);
    ids.into_iter().map(|id| own.is_own(id)).collect()
}

#[track_caller]
fn assert_split(own: &[Frame], others: &[Frame]) {
    let frames = [own, others].concat();
    for (index, is_own) in are_own(&OwnRule::default(), &frames).into_iter().enumerate() {
        assert_eq!(is_own, index < own.len(), "{:?}", frames[index]);
    }
}

#[test]
fn an_installed_program_is_own_but_no_interpreter_or_installed_library() {
    let in_file = |file| native("work", file, "");
    let own = [
        "/usr/bin/redis-server",
        "/usr/lib/postgresql/15/bin/postgres",
        "/usr/bin/sha256sum",
        "/usr/bin/node_exporter",
        "/srv/shop/libcart.so",
        "/srv/shop/cart.cpython-312-x86_64-linux-gnu.so",
    ];
    let others = [
        "/usr/bin/python3.11",
        "/opt/python/bin/python3.14t",
        "/srv/libpython3.12.so.1.0",
        "/usr/sbin/php-fpm8.2",
        "/opt/jdk/bin/java",
        "/opt/jdk/lib/libzip.so",
        "/tmp/librocksdbjni123.so",
        "/usr/lib/x86_64-linux-gnu/libc.so.6",
        "/lib/ld-musl-x86_64.so.1",
        "/env/site-packages/numpy.libs/libopenblas-5a.so",
        "/srv/node_modules/sharp/sharp.node",
        "[vdso]",
    ];
    assert_split(&own.map(in_file), &others.map(in_file));
    assert_split(
        &[native("f", "/home/a/build/lib/libcart.so", "/home/a/cart.c")],
        &[native("f", "/usr/lib/libz.so.1", "./deflate.c")],
    );
}

#[test]
fn code_in_the_executable_goes_by_its_source() {
    let from = |source| native(&format!("f{}", str::len(source)), "/srv/app", source);
    assert_split(
        &[from("/home/a/shop/src/cart.cpp"), from("src/main.rs")],
        &[
            from("/usr/include/eigen3/Eigen/src/Core/Dot.h"),
            from("/opt/gcc/include/c++/14/bits/stl_algo.h"),
            from("/rustc/0123/library/core/src/slice/mod.rs"),
            from("/home/a/.cargo/registry/src/index-1/regex-1.0.0/src/lib.rs"),
            from("vendor/zlib/inflate.c"),
        ],
    );
    let one_function = ["/src/cart.cpp", "/usr/include/c++/12/bits/stl_vector.h"];
    assert_split(&one_function.map(|source| native("total()", "/srv/app", source)), &[]);
}

#[test]
fn code_without_a_source_goes_by_its_name() {
    let named = |name| native(name, "/srv/app", "");
    let own = [
        "std::vector<int, std::allocator<int> > shop::load<int>(int)",
        "core::Engine::run(int) const",
        "<shop::Cart as core::fmt::Display>::fmt",
        "<alloc::vec::Vec<T> as shop::Priced>::total",
        "shop::main::{{closure}}",
        "_bt_compare",
        "app+0x1230",
    ];
    let others = [
        "void std::__introsort_loop<shop::Item*, long>(shop::Item*, long) [clone .isra.0]",
        "operator new(unsigned long)",
        "core::ptr::drop_in_place<shop::Cart>",
        "<alloc::vec::Vec<shop::Item> as core::ops::drop::Drop>::drop",
        "<&T as core::fmt::Debug>::fmt",
        "<[u8]>::to_vec",
        "__memmove_avx_unaligned_erms",
        "_int_malloc",
        "app@plt",
    ];
    assert_split(&own.map(named), &others.map(named));
}

#[test]
fn another_tools_go_profile_goes_by_import_paths() {
    let go = |name, source| native(name, "/srv/app", source);
    assert_split(
        &[go("main.run", ""), go("example.com/shop/cart.(*Cart).Total", "/src/cart/cart.go")],
        &[
            go("runtime.mallocgc", "/usr/local/go/src/runtime/malloc.go"),
            go("encoding/json.Marshal", ""),
            go("example.com/yaml.Parse", "example.com/yaml@v1.0.0/parse.go"),
            go("example.com/unknown.F", ""),
        ],
    );
}

#[test]
fn what_a_runtime_has_said_settles_it() {
    let java = |name, origin| Frame { origin, ..Frame::in_language(JAVA, name) };
    assert_split(
        &[
            java("com.shop.Cart.total", Some(Origin::Program)),
            java("org.unknown.Main.main", None),
            Frame::in_language(PYTHON, "total").in_file("/srv/cart.py"),
            Frame::in_language(JAVASCRIPT, "total").in_file("src/cart.ts"),
            Frame::generated("JS:*total /srv/cart.js:1:2"),
        ],
        &[
            java("com.google.gson.Gson.toJson", Some(Origin::Library)),
            java("java.util.Arrays.sort", None),
            Frame::in_language(PYTHON, "get").in_file("/env/site-packages/requests/api.py"),
            Frame::in_language(JAVASCRIPT, "use").in_file("node_modules/x/index.js"),
            Frame::generated("JS:*read node:fs:1:2"),
            Frame::generated("call_stub"),
            Frame::new(Role::Kernel, "schedule"),
        ],
    );
}

#[test]
fn patterns_replace_the_rule() {
    let frames = [
        native("main.(*Cart).Total", "/srv/app", "/src/shop/cart.go"),
        native("deflate", "/usr/lib/libz.so.1", ""),
        Frame::new(Role::Process, "libz"),
    ];
    let rule =
        |patterns: &[&str]| OwnRule { patterns: patterns.iter().map(|&it| it.into()).collect() };
    assert_eq!(are_own(&rule(&["libz"]), &frames), [false, true, false]);
    assert_eq!(are_own(&rule(&["(*Cart)", "defl"]), &frames), [true, true, false]);
    assert_eq!(are_own(&rule(&["./shop/*.go"]), &frames), [true, false, false]);
    let notes = rule(&["cart.py", "nowhere"]).notes(&[&golden::profile("shop")]);
    assert!(notes.len() == 1 && notes[0].contains("\"nowhere\" matches nothing"), "{notes:?}");
}

#[test]
fn a_sample_counts_for_its_innermost_own_function_and_that_ones_call() {
    let function = |name| Frame::new(Role::Native, name);
    let main = || function("my_main");
    let mut profile = Profile::default();
    for (frames, samples) in [
        (vec![main(), function("sort"), function("my_less")], 5),
        (vec![main(), function("sort"), function("swap")], 20),
        (vec![main(), function("print")], 3),
        (vec![main(), Frame::new(Role::Kernel, "fault")], 30),
        (vec![function("my_load"), Marker::CallerMissing.into(), function("copy")], 9),
        (vec![function("gc")], 50),
    ] {
        let frames = Vec::from_iter(frames.into_iter().map(|frame| profile.intern(frame)));
        let stack = profile.intern_stack(Stack { verdict: Verdict::Unverified, frames: &frames });
        let labels = profile.intern_labels(&Labels::default());
        profile.add(SampleKey { stack, labels, pid: None, state: State::Running }, samples);
    }
    assert!(OwnRule::default().apply(&profile).hottest().is_empty());
    let rows = OwnRule { patterns: vec!["my_".into()] }.apply(&profile).hottest();
    let rows = rows.iter().map(|HotOwnFunction { function: it, callee, callee_samples }| {
        format!("{} {} {} {callee:?} {callee_samples}", it.function, it.samples, it.total_samples)
    });
    let expected = [
        r#"my_main 53 58 Some("sort") 20"#,
        r#"my_load 9 9 Some("[caller missing]") 9"#,
        "my_less 5 5 None 0",
    ];
    assert_eq!(Vec::from_iter(rows), expected);
}
