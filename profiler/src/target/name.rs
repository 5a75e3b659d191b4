//! Finds running processes by name.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::pid::RunningProcess;
use super::selection::Selection;
use crate::profile::language::SCRIPT_RUNNERS;
use crate::sys::blocking::{self, Subject};
use crate::sys::procfs::{self, Stat};
use crate::text::{file_name, printable, printable_path, shortened};

/// The kernel cuts a process's name to this length.
const COMM_BYTES: usize = 15;
const SIMILAR_NAMES: usize = 5;
/// The Jaro-Winkler similarity above which clap, too, takes a word for a misspelling of another.
const LEAST_SIMILARITY: f64 = 0.8;
const NAME_WIDTH: usize = 60;

pub struct Named {
    /// The processes of that name, with their descendants.
    pub selection: Selection,
    /// Our own ancestors of that name, through which we would follow ourselves.
    pub skipped: Vec<u32>,
}

/// Selects the processes that run under `name`. A name with a slash may be an executable's or a script's path.
pub fn select_named(name: &str) -> Result<Named> {
    let ours = std::process::id();
    let parent = |&pid: &u32| Stat::of(pid).map(|stat| stat.parent);
    let ancestors = BTreeSet::from_iter(std::iter::successors(parent(&ours), parent));
    let helpers = procfs::descendants([ours].into());
    let others = procfs::processes().filter(|pid| *pid != ours && !helpers.contains_key(pid));
    let (ancestors, others): (Vec<_>, Vec<_>) =
        others.filter_map(ProcessNames::read).partition(|it| ancestors.contains(&it.pid));

    let path = name.contains('/').then(|| resolved(Path::new(name)));
    let matching = |processes: &[ProcessNames]| {
        let is_match =
            |it: &&ProcessNames| it.has(name) || path.as_ref().is_some_and(|path| it.runs(path));
        Vec::from_iter(processes.iter().filter(is_match).map(|it| it.pid))
    };
    let (skipped, mut processes) = (matching(&ancestors), Vec::new());
    for pid in matching(&others) {
        match RunningProcess::open(pid) {
            Ok(process) => processes.push(process),
            Err(_) if Stat::of(pid).is_none_or(|stat| stat.is_exiting) => {}
            Err(error) => return Err(error),
        }
    }
    if processes.is_empty() {
        let shown = printable(name);
        if let Some(pid) = skipped.first() {
            bail!(
                "`{shown}` only names what has started fp-profile; if you mean that, use --pid {pid}"
            );
        }
        match &similar(file_name(name), &others)[..] {
            [] => bail!("no running process is named `{shown}`; `ps ax` lists them"),
            names => {
                bail!("no running process is named `{shown}`; similar names: {}", names.join(", "))
            }
        }
    }
    let mut selection = Selection::of_processes(processes);
    selection.add_descendants(selection.named_pids().collect(), usize::MAX);
    Ok(Named { selection, skipped })
}

/// The path as `/proc/PID/exe` would give it, also if the file has been deleted.
fn resolved(path: &Path) -> String {
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let found = path.canonicalize().ok().or_else(in_folder);
    printable_path(found.as_deref().unwrap_or(path))
}

/// The names that are most like `name`, the closest first.
fn similar(name: &str, processes: &[ProcessNames]) -> Vec<String> {
    let wanted = name.to_lowercase();
    let names = BTreeSet::from_iter(processes.iter().flat_map(ProcessNames::all));
    let scored = names.into_iter().filter_map(|name| {
        let lower = shortened(&name, NAME_WIDTH).to_lowercase();
        let score = strsim::jaro_winkler(&wanted, &lower);
        (score >= LEAST_SIMILARITY || lower.contains(&wanted)).then_some((score, name))
    });
    let mut scored = Vec::from_iter(scored);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().take(SIMILAR_NAMES).map(|(_, name)| shortened(&name, NAME_WIDTH)).collect()
}

/// What one process goes by.
struct ProcessNames {
    pid: u32,
    comm: Vec<u8>,
    executable: Option<String>,
    /// The script's path, as the command line has it.
    script: Option<PathBuf>,
    /// The names of the executable, of the program as it was called or has titled itself, and of its script.
    full: Vec<String>,
    /// The kernel may have cut `comm` short, and no other name says how it goes on.
    is_comm_cut: bool,
}

impl ProcessNames {
    /// None if the process is gone, or only waits to be reaped.
    fn read(pid: u32) -> Option<Self> {
        let stat = Stat::of(pid).filter(|it| !it.is_exiting || procfs::threads(pid).count() > 1)?;
        let executable = fs::read_link(format!("/proc/{pid}/exe")).ok();
        let line = blocking::call(Subject::Process(pid), move || Ok(procfs::command_line(pid)));
        Some(Self { pid, ..Self::new(stat.name, executable, &line.unwrap_or_default()) })
    }

    fn new(comm: Vec<u8>, executable: Option<PathBuf>, command_line: &[u8]) -> Self {
        let executable = executable.map(|path| printable_path(&path));
        let executable =
            executable.map(|it| it.strip_suffix(" (deleted)").unwrap_or(&it).to_owned());
        let arguments = Vec::from_iter(command_line.split(|&byte| byte == 0).map(printable));
        let (first, rest) = arguments.split_first().map_or(("", &[][..]), |(it, rest)| (it, rest));
        let programs = [executable.as_deref().map(file_name), Some(program_of(first))];
        let script = programs.into_iter().flatten().find_map(|program| script_of(program, rest));
        // The kernel names a script with a `#!` line after its file, which follows that line's words.
        let is_cut = comm.len() == COMM_BYTES;
        let continues_comm = |name: &&str| is_cut && name.as_bytes().starts_with(&comm);
        let uncut = rest.iter().take(2).map(|it| file_name(it)).find(continues_comm);
        let full = programs.into_iter().chain([script.map(file_name), uncut]).flatten();
        let full = Vec::from_iter(full.filter(|name| !name.is_empty()).map(str::to_owned));
        let is_comm_cut = is_cut && !full.iter().any(|name| continues_comm(&name.as_str()));
        let script = script.map(PathBuf::from);
        Self { pid: 0, comm, executable, script, full, is_comm_cut }
    }

    fn has(&self, name: &str) -> bool {
        self.comm == name.as_bytes()
            || self.full.iter().any(|it| it == name)
            || (self.is_comm_cut && name.as_bytes().starts_with(&self.comm))
    }

    /// Whether the absolute `path` is the executable or the script.
    fn runs(&self, path: &str) -> bool {
        let folder = || fs::read_link(format!("/proc/{}/cwd", self.pid)).unwrap_or_default();
        self.executable.as_deref() == Some(path)
            || self.script.as_ref().is_some_and(|script| folder().join(script) == Path::new(path))
    }

    fn all(&self) -> impl Iterator<Item = String> {
        let is_whole = self.comm.len() != COMM_BYTES || self.is_comm_cut;
        self.full.iter().cloned().chain(is_whole.then(|| printable(&self.comm)))
    }
}

/// The program's name in a first argument: a path, or a title such as `nginx: worker process`.
fn program_of(first: &str) -> &str {
    if first.starts_with(['/', '.']) {
        return file_name(first);
    }
    file_name(first.split(' ').next().unwrap_or(first)).trim_end_matches(':')
}

/// The first argument that is no option or option's value. None unless `program` runs that as a script.
fn script_of<'a>(program: &str, arguments: &'a [String]) -> Option<&'a str> {
    let program = program.split(|it: char| it.is_ascii_digit()).next()?;
    let (_, take_value) = SCRIPT_RUNNERS.iter().find(|(runner, _)| *runner == program)?;
    let mut arguments = arguments.iter().map(String::as_str);
    loop {
        match arguments.next()? {
            "-c" | "-e" | "-ec" | "-lc" | "--eval" => return None,
            script if !script.starts_with('-') => return Some(script),
            option if take_value.split(' ').any(|it| it == option) => drop(arguments.next()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` parts the arguments.
    fn process(comm: &str, executable: &str, arguments: &str) -> ProcessNames {
        ProcessNames::new(
            comm.into(),
            Some(executable.into()),
            arguments.replace('|', "\0").as_bytes(),
        )
    }

    #[test]
    fn a_process_goes_by_its_program_its_title_and_its_script_but_not_by_what_it_opens() {
        let cases = [
            (
                process("MainThread", "/opt/app (deleted)", "srv|-v|"),
                "MainThread app srv",
                "-v opt",
            ),
            (process("sshd", "/bin/sshd", "session: ann@pts/0"), "sshd session", "0 ann"),
            (process("x", "/My App/x", "/My App/x|"), "x", "My"),
            (
                process("python3", "/bin/python3.15t", "python3|-u|a/b.py|c|"),
                "b.py python3",
                "c b python",
            ),
            (process("java", "/bin/java", "java|-cp|a.jar|Shop|"), "Shop", "a.jar"),
            (process("node", "/bin/node", "node|-r|./a.js|b.js|"), "b.js", "a.js"),
            (process("python", "/bin/python", "python|-X|dev|b.py|"), "b.py", "dev"),
            (process("sh", "/bin/dash", "sh|-c|server|"), "sh dash", "server"),
            (process("vim", "/bin/vim", "vim|b.py|"), "vim", "b.py"),
        ];
        for (process, names, others) in cases {
            names.split(' ').for_each(|name| assert!(process.has(name), "{name}"));
            others.split(' ').for_each(|name| assert!(!process.has(name), "{name}"));
        }
    }

    #[test]
    fn a_script_goes_by_its_path_too() {
        let ours = |arguments| ProcessNames {
            pid: std::process::id(),
            ..process("sh", "/bin/sh", arguments)
        };
        let here = printable_path(&std::env::current_dir().unwrap().join("a.sh"));
        assert!(ours("sh|./a.sh|").runs(&here) && ours("sh|/srv/a.sh|").runs("/srv/a.sh"));
        assert!(!ours("sh|/srv/a.sh|").runs(&here));
    }

    #[test]
    fn the_first_15_bytes_only_decide_if_no_more_is_known() {
        let (comm, east, west) =
            ("payments-worker", "payments-worker-east", "payments-worker-west");
        let binary = process(comm, "/bin/payments-worker-east", "");
        let script = process(comm, "/bin/awk", "awk|-f|./payments-worker-east|");
        for process in [binary, script] {
            assert!(process.has(east) && process.has(comm) && !process.has(west));
        }
        assert!(process(comm, "/bin/app", "app|").has(west));
    }

    #[test]
    fn similar_names_are_misspellings_and_longer_names() {
        let names = ["postgres", "redis-server", "nginx", "postfix"];
        let processes = names.map(|name| process(name, name, name));
        assert_eq!(similar("Postgress", &processes)[0], "postgres");
        assert_eq!(similar("server", &processes), ["redis-server"]);
        assert_eq!(similar("zebra", &processes), [""; 0]);
    }
}
