//! Helps with a stray word, for which clap has no suggestion of its own.

use clap::error::{ContextKind, ContextValue, ErrorKind};

const TIP: &str = "give a process as `--pid PID` or `--name NAME`, a command after `--`, and a subcommand first; \
                   `fp-profile help` lists them";

pub fn with_tip(mut error: clap::Error) -> clap::Error {
    let is_word =
        error.get(ContextKind::InvalidArg).is_some_and(|it| !it.to_string().starts_with('-'));
    let is_for_record =
        error.get(ContextKind::Usage).is_some_and(|it| it.to_string().contains("-- COMMAND"));
    if error.kind() == ErrorKind::UnknownArgument && is_word && is_for_record {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![TIP.into()]));
    }
    error
}
