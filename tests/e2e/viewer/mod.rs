//! The viewer, and files for other viewers. The steps in a browser are in `profiler/web/test/`.

mod access;
mod files;
mod known_figures;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use fp_profile_tests::{Running, Scratch};

pub struct Viewer {
    pub process: Running,
    pub url: String,
}

impl Viewer {
    /// Returns once the server listens.
    pub fn start(scratch: &Scratch, environment: &str, arguments: &str) -> Self {
        let script = format!(
            "exec env -u DISPLAY -u WAYLAND_DISPLAY {environment} $BIN view {arguments} 2>view.log"
        );
        let mut process =
            Running::start(scratch.command("bash").args(["-c", &script]).stdout(Stdio::piped()));
        let url = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next();
        Self {
            process,
            url: url.unwrap_or_else(|| panic!("{}", scratch.read("view.log"))).unwrap(),
        }
    }
}
