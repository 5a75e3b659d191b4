//! Fuzzes the target that `FUZZ_TARGET` names, from its seed, which it puts into `FUZZ_CORPUS`.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use fp_profile::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

libfuzzer_sys::fuzz_target!(
    init: if let Some(corpus) = env::var_os("FUZZ_CORPUS") {
        fs::write(Path::new(&corpus).join("seed"), (TARGET.seed)()).expect("the corpus is writable");
    },
    |bytes: &[u8]| (TARGET.run)(bytes)
);
