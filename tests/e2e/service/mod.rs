//! The daemon and its store, always on processes that the test has started.

mod changes;
mod collector;
mod config;
mod containerd;
mod history;
mod kubernetes;
mod manifest;
mod monitoring;
mod notes;
mod odd_processes;
mod otlp;
mod php;
mod push;
mod pyroscope;
mod released;
mod rollups;
mod runtimes;
mod server;
mod soak;
mod survival;
mod viewer;
mod waiting;

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use fp_profile_tests::{Outcome, Running, Scratch, binary, wait_until};
use rustix::process::Signal;

const QUICK: &str = "frequency = 199\nwindow = '200ms'";
const MONITORED: &str = "frequency = 199\nwindow = '200ms'\nlisten = '127.0.0.1:0'";

/// Starts a process of that name, which spins in `in_NAME`.
fn spin(scratch: &Scratch, name: &str) -> Running {
    scratch.sh(&format!("gcc -O2 $FP -DSPIN=in_{name} $W/alpha_beta.c -o {name}"));
    let process = Running::start(scratch.command(format!("./{name}")).arg("600"));
    process.let_run(0.02);
    process
}

fn configure(scratch: &Scratch, targets: &[&Running], settings: &str) {
    let pids: Vec<_> = targets.iter().map(|target| target.pid()).collect();
    let config = format!("store = 'store'\npids = [{}]\n{settings}\n", pids.join(", "));
    fs::write(scratch.path("config.toml"), config).unwrap();
}

fn report(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch
        .run(&format!("$BIN report --store store -o out.folded --summary summary.json {arguments}"))
}

fn windows(scratch: &Scratch) -> Vec<PathBuf> {
    let entries = fs::read_dir(scratch.path("store/windows")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut windows: Vec<_> =
        paths.filter(|path| path.extension() == Some("gz".as_ref())).collect();
    windows.sort();
    windows
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A cgroup of the test's own, which must outlive its processes.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    pub fn new(name: &str) -> Self {
        let path = Self::parent().join(name);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    /// The parent of all cgroups that the tests make.
    fn parent() -> PathBuf {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let mount =
            mounts.lines().find(|line| line.contains(" cgroup2 ")).unwrap().split(' ').nth(1);
        format!("{}/fp-profile-test-{}", mount.unwrap(), std::process::id()).into()
    }

    pub fn add(&self, process: &Running) {
        fs::write(self.0.join("cgroup.procs"), process.pid()).unwrap();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A parent stays while it has another.
        let parent = Self::parent();
        let _ = self
            .0
            .ancestors()
            .take_while(|it| it.starts_with(&parent))
            .try_for_each(fs::remove_dir);
    }
}

struct Daemon<'a> {
    scratch: &'a Scratch,
    process: Running,
}

impl<'a> Daemon<'a> {
    /// Returns once the daemon is sampling.
    fn start(scratch: &'a Scratch) -> Self {
        let daemon = Self::spawn(scratch, ":");
        daemon.wait_for("sampling started");
        daemon
    }

    /// `prepare` runs first, in the daemon's own mount and UTS namespaces.
    fn spawn(scratch: &'a Scratch, prepare: &str) -> Self {
        let script = format!("{prepare}; exec \"$0\" daemon -v --config config.toml");
        let mut command = scratch.command("unshare");
        command.args(["--mount", "--uts", "sh", "-ec", &script]).arg(binary());
        command.stderr(fs::File::create(scratch.path("daemon.log")).unwrap());
        Self { scratch, process: Running::start(&mut command) }
    }

    fn log(&self) -> String {
        self.scratch.read("daemon.log")
    }

    #[track_caller]
    fn wait_for(&self, words: &str) {
        self.wait_for_count(words, 1);
    }

    #[track_caller]
    fn wait_for_count(&self, words: &str, count: usize) {
        wait_until(&format!("the log has \"{words}\""), || {
            let (has_exited, log) = (self.process.has_exited(), self.log());
            let is_there = log.matches(words).count() >= count;
            assert!(is_there || !has_exited, "{log}");
            is_there
        });
    }

    #[track_caller]
    fn wait_for_windows(&self, more: usize) {
        self.wait_for_count("stored window", self.log().matches("stored window").count() + more);
    }

    /// Returns once the config has been applied.
    fn reload(&self) {
        let before = self.log().matches("reloaded").count();
        self.process.signal(Signal::HUP);
        self.wait_for_count("reloaded", before + 1);
    }

    /// The daemon can open nothing while `meanwhile` runs.
    fn without_descriptors(&self, meanwhile: impl FnOnce()) {
        let prlimit = format!("prlimit -p {} --nofile", self.process.pid());
        let limit = self.scratch.sh(&format!("{prlimit} --noheadings -o SOFT; {prlimit}=3:"));
        meanwhile();
        self.scratch.sh(&format!("{prlimit}={}:", limit.trim()));
    }

    fn samples_stored(&self) -> u64 {
        let count =
            |line: &str| line.strip_suffix(" samples")?.split_once(" with ")?.1.parse::<u64>().ok();
        self.log().lines().filter(|line| line.contains("stored window")).filter_map(count).sum()
    }

    fn address(&self) -> String {
        self.log().rsplit_once("listening on ").unwrap().1.lines().next().unwrap().into()
    }

    /// The status and the body.
    fn get(&self, path: &str) -> (u16, String) {
        let address = self.address();
        let answer =
            self.scratch.sh(&format!("curl -s --noproxy '*' -w '%{{http_code}}' {address}{path}"));
        let (body, status) = answer.split_at(answer.len() - 3);
        (status.parse().unwrap(), body.into())
    }

    fn metric(&self, series: &str) -> f64 {
        let (_, text) = self.get("/metrics");
        let value =
            text.lines().find_map(|line| line.strip_prefix(&format!("fp_profile_{series} ")));
        value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    }

    /// Returns how many samples the daemon has stored.
    #[track_caller]
    fn stop(mut self) -> u64 {
        self.process.signal(Signal::TERM);
        assert!(self.process.0.wait().unwrap().success(), "{}", self.log());
        self.samples_stored()
    }
}
