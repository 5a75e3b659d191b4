//! Interpreters, environments, extensions and wheels.

use fp_profile_tests::{Scratch, needs, python};

use super::audit;

/// Builds `extension.c` into `dist/*.whl` and installs it in `site/`.
fn build_extension(scratch: &Scratch, python: &str, flags: &str) {
    let extension =
        format!("Extension('extension', ['extension.c'], extra_compile_args='{flags}'.split())");
    scratch.sh(&format!(
        r#"rm -rf build dist site; cp $W/extension.c .
           echo "from setuptools import *; setup(name='sample_ext', version='1.2', ext_modules=[{extension}])" > setup.py
           {python} -m pip -q wheel --no-index --no-build-isolation --no-deps -w dist .
           {python} -m pip -q install --no-index --target site dist/*.whl"#
    ));
}

#[test]
fn an_extension_inherits_frame_pointers_unless_it_opts_out() {
    needs!("gcc");
    let Some(python) = python() else { return };
    let (scratch, python) = (Scratch::default(), python.display().to_string());

    build_extension(&scratch, &python, "");
    let inherited = audit(&scratch, "--all-functions site");
    assert_eq!(inherited.verdict(), ("ok", 0));
    assert_eq!(inherited.class("pair"), "keeps");
    assert_eq!(inherited.class("PyInit_extension"), "tail_call");
    assert_eq!(inherited.class("nothing"), "leaf");
    scratch.sh("strip site/*.so");
    assert_eq!(audit(&scratch, "site").verdict(), ("ok", 0));

    build_extension(&scratch, &python, "-fomit-frame-pointer");
    for input in ["site", "dist/*.whl"] {
        let audit = audit(&scratch, input);
        let file = &audit.files()[0];
        assert_eq!(audit.verdict(), ("breaks", 3));
        assert_eq!(file["functions"].as_array().unwrap().len(), 1);
        assert!(["skips", "truncates"].contains(&audit.class("pair")));
        assert_eq!(file["package"], "sample-ext 1.2");
        assert!(file["fix"].as_str().unwrap().contains("setuptools"));
    }
    scratch.sh("strip site/*.so");
    assert_eq!(audit(&scratch, "site").verdict(), ("breaks", 3));
}

#[test]
fn the_service_environment_is_grouped_by_distribution() {
    let Some(python) = python() else { return };
    let prefix = python.ancestors().nth(2).unwrap().display().to_string();
    let scratch = Scratch::default();
    let audit = audit(&scratch, &prefix);
    let interpreter = &audit.json["python"][0];
    assert!(interpreter["version"].as_str().unwrap().starts_with("3.15."), "{interpreter}");
    assert_eq!(
        (&interpreter["no_omit_frame_pointer"], &interpreter["no_omit_leaf_frame_pointer"]),
        (&true.into(), &true.into())
    );
    for (path, verdict, package, fix) in [
        ("bin/python3.15", "ok", "python ", ""),
        ("lib-dynload/_json.", "ok", "python ", ""),
        ("lib-dynload/_sqlite3.", "ok", "python ", ""),
        ("/_pydantic_core.", "ok", "pydantic-core ", ""),
        ("lxml/etree.", "breaks", "lxml ", "setuptools"),
        ("/_multiarray_umath.", "breaks", "numpy ", "Meson"),
        ("numpy.libs/libscipy_openblas", "breaks", "numpy ", "bundled"),
        ("bindings/_rust.", "breaks", "cryptography ", "RUSTFLAGS"),
    ] {
        let file = audit.file(path);
        assert_eq!(file["verdict"], verdict, "{path}");
        assert!(
            file["package"].as_str().unwrap().starts_with(package),
            "{path}: {}",
            file["package"]
        );
        assert!(file["fix"].as_str().unwrap_or_default().contains(fix), "{path}: {}", file["fix"]);
    }
    // The wheels are pinned, so their counts are known.
    for (path, call_sites) in [("/_pydantic_core.", 56_086.0), ("lxml/etree.", 55_604.0)] {
        let found = audit.file(path)["call_sites"].as_f64().unwrap();
        assert!((found / call_sites - 1.0).abs() < 0.02, "{path}: {found}");
    }
}

#[test]
fn flags_come_from_sysconfig_and_never_from_the_version() {
    let scratch = Scratch::default();
    scratch.sh(
        r#"mkdir -p base/bin base/lib/python3.15 venv/lib/python3.15
           echo "build_time_vars = {'VERSION': '3.15',
               'CFLAGS': '-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer '
                         '-fomit-frame-pointer'}" > base/lib/python3.15/_sysconfigdata__linux_x86_64-linux-gnu.py
           printf '\xef\xbb\xbfhome = %s\r\n' $PWD/base/bin > venv/pyvenv.cfg"#,
    );
    for directory in ["base", "venv"] {
        let interpreter = &audit(&scratch, directory).json["python"][0];
        assert_eq!(interpreter["version"], "3.15");
        assert_eq!(
            (&interpreter["no_omit_frame_pointer"], &interpreter["no_omit_leaf_frame_pointer"]),
            (&false.into(), &true.into())
        );
    }
}
