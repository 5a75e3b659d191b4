//! The flag that says which code is the program's own, which several commands share.

use clap::Args;

use crate::query::own::OwnRule;

#[derive(Args)]
pub struct OwnFlags {
    /// Count only functions whose name or path contains this as the program's own; * is any text; may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = pattern, help_heading = "Output")]
    own: Vec<String>,
}

impl OwnFlags {
    pub fn rule(&self) -> OwnRule {
        OwnRule { patterns: self.own.clone() }
    }
}

fn pattern(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("give a part of a function's name or path, such as com.shop or src/"),
        _ => Ok(text.into()),
    }
}
