//! `fp-profile audit`

mod bad_input;
mod compilers;
mod inputs;
mod python;

use fp_profile_tests::Scratch;
use serde_json::Value;

struct Audit {
    code: i32,
    json: Value,
    stderr: String,
}

fn audit(scratch: &Scratch, arguments: &str) -> Audit {
    let outcome = scratch.run(&format!("$BIN audit --json {arguments}"));
    let json =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr));
    Audit { code: outcome.code.unwrap(), json, stderr: outcome.stderr }
}

impl Audit {
    fn files(&self) -> &[Value] {
        self.json["files"].as_array().unwrap()
    }

    #[track_caller]
    fn file(&self, part_of_path: &str) -> &Value {
        let found =
            self.files().iter().find(|file| file["path"].as_str().unwrap().contains(part_of_path));
        found.unwrap_or_else(|| panic!("{part_of_path} was not audited\n{}", self.stderr))
    }

    /// The class of a function in the first file.
    #[track_caller]
    fn class(&self, name: &str) -> &str {
        let functions = self.files()[0]["functions"].as_array().unwrap();
        let found = functions.iter().find(|function| function["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {functions:?}"))["class"].as_str().unwrap()
    }

    fn verdict(&self) -> (&str, i32) {
        (self.files()[0]["verdict"].as_str().unwrap(), self.code)
    }
}
