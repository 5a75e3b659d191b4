//! `fp-profile generate`: the man page and completions, from the one definition of the arguments.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::{Arguments, Generated};
use super::output::OutputFile;
use super::status::Status;

pub fn run(what: Generated) -> Result<Status> {
    let mut text = Vec::new();
    let mut completions = |shell: Shell| {
        clap_complete::generate(shell, &mut Arguments::command(), "fp-profile", &mut text)
    };
    match what {
        Generated::Bash => completions(Shell::Bash),
        Generated::Zsh => completions(Shell::Zsh),
        Generated::Fish => completions(Shell::Fish),
        Generated::Man => man_page(&mut text)?,
    }
    OutputFile::check("-".as_ref())?.write(|out| out.write_all(&text))?;
    Ok(Status::Done)
}

/// One page, with a section for each subcommand.
fn man_page(out: &mut Vec<u8>) -> Result<()> {
    let command = Arguments::command();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    writeln!(out, ".SH SYNOPSIS\n.nf")?;
    let usage = command.clone().render_usage().to_string();
    for line in usage.trim_start_matches("Usage:").lines() {
        writeln!(out, "{}", line.trim().replace('-', "\\-"))?;
    }
    writeln!(out, ".fi")?;
    page.render_options_section(out)?;
    page.render_extra_section(out)?;
    let others =
        command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "record");
    for subcommand in others {
        writeln!(out, ".SH \"fp\\-profile {}\"", subcommand.get_name())?;
        let page = Man::new(subcommand.clone());
        let mut sections = Vec::new();
        page.render_description_section(&mut sections)?;
        page.render_options_section(&mut sections)?;
        out.extend(String::from_utf8(sections)?.replace("\n.SH ", "\n.SS ").bytes());
    }
    Ok(())
}
