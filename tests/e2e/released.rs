//! What worked with a released version still works. `tests/released/write.sh` made the files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use fp_profile_tests::{Running, Scratch, needs};
use serde_json::Value;

/// Fields whose values describe the run, or are advice for people.
const MAY_DIFFER: [&str; 3] = ["overhead", "notes", "remedy"];

/// A folder of `tests/released`, which is named after the release's commit.
#[derive(Clone, Copy, Debug)]
pub struct Release(&'static str);

impl Release {
    pub const LATEST: Self = Self("49bdc54");
    pub const ALL: [Self; 2] = [Self("a7a0337"), Self::LATEST];

    pub fn path(self, name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("released").join(self.0).join(name)
    }

    pub fn read(self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn read_json(self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// A scratch folder with all of the release's files, unpacked.
    pub fn scratch(self) -> Scratch {
        let scratch = Scratch::default();
        let copied = scratch.command("cp").arg("-r").arg(self.path(".")).arg(".").status();
        assert!(copied.unwrap().success());
        scratch.sh("find . -name '*.tar.gz' | xargs -rn1 tar --no-same-owner -xf");
        scratch
    }

    /// Runs one of the release's reports again, and requires the same stacks and summary.
    #[track_caller]
    fn assert_same_report(self, scratch: &Scratch, name: &str) {
        let arguments = self.read(&format!("reports/{name}.args"));
        let report = format!("$BIN report -o out.folded --summary summary.json {arguments}");
        let mut summary = scratch.run(&report).succeeded().summary;
        let folded = self.read(&format!("reports/{name}.folded"));
        assert_eq!(scratch.read("out.folded"), folded, "{name} of {self:?}");
        let mut then = self.read_json(&format!("reports/{name}.json"));
        // The releases took `<module> (<frozen codecs>)` in folded stacks for native code, and blamed it.
        for field in ["culprits", "hottest_python"].into_iter().filter(|_| name == "folded") {
            let is_frozen = |row: &Value| row["function"].as_str().unwrap().contains("<frozen ");
            let rows = [&mut then, &mut summary].map(|it| it[field].as_array_mut().unwrap());
            let [old, new] = rows.map(|rows| {
                rows.retain(|row| !is_frozen(row));
                rows
            });
            old.truncate(new.len());
        }
        assert_eq!(as_of(&then, &summary), then, "{name} of {self:?}");
        assert_has_fields(&then, &summary);
    }
}

/// `now` without the fields that have been added since `then`, and with its values where they may differ.
fn as_of(then: &Value, now: &Value) -> Value {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            let field = |(key, old): (&String, &Value)| {
                let new = now.get(key)?;
                Some((
                    key.clone(),
                    if MAY_DIFFER.contains(&&**key) { old.clone() } else { as_of(old, new) },
                ))
            };
            then.iter().filter_map(field).collect()
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).map(|(old, new)| as_of(old, new)).collect()
        }
        _ => now.clone(),
    }
}

/// Each field's path and type, such as `.culprits[].fix: string`.
fn fields(path: &str, value: &Value) -> BTreeSet<String> {
    let of_type = |name| [format!("{path}: {name}")].into();
    match value {
        Value::Object(all) => {
            all.iter().flat_map(|(key, it)| fields(&format!("{path}.{key}"), it)).collect()
        }
        Value::Array(all) => all.iter().flat_map(|it| fields(&format!("{path}[]"), it)).collect(),
        Value::Null => BTreeSet::new(),
        Value::Bool(_) => of_type("bool"),
        Value::Number(_) => of_type("number"),
        Value::String(_) => of_type("string"),
    }
}

#[track_caller]
fn assert_has_fields(then: &Value, now: &Value) {
    let (then, now) = (fields("", then), fields("", now));
    assert!(then.len() > 10);
    assert_eq!(Vec::from_iter(then.difference(&now)), [""; 0]);
}

#[test]
fn a_store_a_pprof_file_and_a_folded_file_read_as_they_did() {
    for release in Release::ALL {
        let scratch = release.scratch();
        for name in ["store", "store-filtered", "pprof", "pprof-detailed", "folded"] {
            release.assert_same_report(&scratch, name);
        }
    }
}

#[test]
fn a_store_with_waits_reads_as_it_did() {
    let (release, scratch) = (Release::LATEST, Release::LATEST.scratch());
    assert!(release.read("reports/waits-wall.folded").contains("[waiting: lock]"));
    for name in ["waits-cpu", "waits-wall", "waits-off-cpu"] {
        release.assert_same_report(&scratch, name);
    }
}

#[test]
fn a_recording_and_an_audit_have_the_json_fields_that_they_had() {
    needs!(root, "gcc", "python3.11");
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    let work = "./chain 0.2; /usr/bin/python3.11 -c \"sum(range(20_000_000))\"";
    let summary = scratch.record(&format!("-- sh -c '{work}'")).summary;
    let audit = scratch.run("$BIN audit --json -v chain libbridge.so");
    assert_eq!(audit.code, Some(3));
    let audit = serde_json::from_str(&audit.stdout).unwrap();
    for release in Release::ALL {
        assert_has_fields(&release.read_json("record.json"), &summary);
        assert_has_fields(&release.read_json("audit.json"), &audit);
    }
}

/// A command that asks for help is only parsed. The guests and the viewer's tests use those flags for real.
const COMMANDS: &[&str] = &[
    "record -p $PID -d 0.2 -F 199 -v -o a.svg --summary a.json --min-complete 50 --stats --repair",
    "record --pid $PID --duration 200ms --frequency 199 --verbose --output a.pb.gz --no-python",
    "record --threads --lines --no-inline --no-kernel --interpreter-frames --debug-dir . --as-root -- ./chain 0.2",
    "record -p $PID -d 0.2 -s",
    "record -p $PID -d 0.2 -r --wall --tasks --processes --top 3 --full-names -o a.html",
    "record --subprocesses --off-cpu --no-repair -- sleep 0.2",
    "record --all --help",
    "record --cgroup /a --help",
    "record --unit a -h",
    "top -p $PID -s -d 0.2 -F 199 -r -i 0.1 --top 3",
    "top --pid $PID --subprocesses --duration 0.2 --frequency 199 --repair --wall --interval 0.1",
    "top --all --help",
    "top --cgroup /a --help",
    "top --unit a -h",
    "view --store store --listen 127.0.0.1:0 --no-open --unit a --container 0f --help",
    "view --namespace a --pod a --label container_name=a -h",
    "audit --deps --min-linked 50 --strict --ignore '*.so*' --json --all-functions -v chain",
    "audit --pid $PID -p $PID --verbose --ignore '*'",
    "report --store store --timeline --since 2026-01-01 --until 2036-01-01T00:00:00Z --unit shop --container 0f",
    "report record.pb.gz --comm chain --output a.folded --summary a.json --min-complete 0%",
    "report record.pb.gz -o - --threads --lines --no-inline --no-kernel",
    "report --pid 1,2 -p 3 --since '1month 2h ago' --help",
    "report --store waits-store --wall -v --processes --top 3 --full-names",
    "report --store waits-store --off-cpu --verbose",
    "report --namespace a --pod a --label container_name=a --help",
    "diff record.pb.gz record.folded --top 3 --full-names",
    "diff record.pb.gz record.folded --output a.svg -o a.folded --threads --lines --no-inline --no-kernel",
    "daemon --check --config empty.toml --verbose",
    "daemon --check -c empty.toml -v",
    "doctor",
    "generate man",
    "generate bash",
    "generate zsh",
    "generate fish",
    "--pid $PID -d 0.2",
    "--version",
    "-V",
];

#[test]
fn every_flag_is_still_accepted() {
    needs!(root, "gcc");
    let scratch = Release::LATEST.scratch();
    scratch.build_chain("$FP");
    scratch.sh("touch empty.toml");
    let chain = Running::start(scratch.command("./chain").arg("600"));
    let help = ["audit", "report", "diff", "daemon"]
        .map(|it| [format!("{it} -h"), format!("{it} --help")]);
    let commands = Vec::from_iter(COMMANDS.iter().map(|&it| it.into()).chain(help.concat()));
    for command in &commands {
        let outcome = scratch.run(&format!("PID={}; $BIN {command}", chain.pid()));
        assert_eq!(outcome.code, Some(0), "{command}\n{}", outcome.stderr);
    }
    let flags = Release::ALL.map(|release| release.read("flags.txt")).concat();
    for (name, flag) in flags.lines().map(|line| line.split_once(' ').unwrap()) {
        let has_it = |it: &String| it.starts_with(name) && it.split(' ').any(|word| word == flag);
        assert!(commands.iter().any(has_it), "no command passes {flag} to {name}");
    }
}
