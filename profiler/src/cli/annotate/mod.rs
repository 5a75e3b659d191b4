//! `fp-profile annotate`: one function's samples, beside its source or its machine code.

mod instructions;
mod lines;
mod subject;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::ZonedDateTime;

use self::subject::AnnotatedFunction;
use super::args::AnnotateArguments;
use super::report::from_files;
use super::status::Status;
use super::style::{STRONG, note, paint, print, say};
use crate::profile::{Audience, View, percent};
use crate::query::annotation::Annotation;
use crate::query::{Filter, Names, Query, TimeRange, function_choice};
use crate::sys::user::UserIds;
use crate::text::{counted, file_name, printable_path};

/// With fewer samples, chance moves a line's share by several points.
const FEW_SAMPLES: u64 = 100;

pub fn run(arguments: &AnnotateArguments) -> Result<Status> {
    let query = Query {
        range: TimeRange::new(None, None, &ZonedDateTime::now())?,
        filter: Filter::default(),
        view: View { lines: true, inlined: true, kernel: true, ..View::default() },
        mode: None,
    };
    let (_, answer) = from_files(&arguments.files, arguments.measure.mode(), &query)?;
    // All further paths are the profiled process's choice.
    if let Some(user) = UserIds::of_sudo_caller() {
        let groups = user.account().map(|account| account.groups).unwrap_or_default();
        user.switch_to(&groups)
            .context("cannot become the user who called sudo; run without it")?;
    }
    for folder in &arguments.source_dir {
        let shown = printable_path(folder);
        ensure!(
            folder.is_dir(),
            "--source-dir {shown} is not a directory; name one that holds sources"
        );
    }
    let (profile, mode) = (&answer.profile, answer.profile.mode);
    ensure!(profile.samples() > 0, "{}", answer.if_empty);
    let function =
        function_choice::choose(profile, &Names::of(&[profile], false), &arguments.function)?;
    let builds = BTreeSet::from_iter(function.frames.iter().map(|frame| &frame.build_id));
    ensure!(
        builds.len() == 1,
        "the input has {} builds of {}, whose lines may differ; give a recording of one build",
        builds.len(),
        function.name
    );
    let samples = Annotation::of(profile, &function.frames);
    let (all, own, total) = (profile.samples(), samples.function.own, samples.function.total);
    let binary =
        function.frames[0].file.as_deref().filter(|_| function.frames[0].language.is_none());
    let heading = format!(
        "{}{}: {:.1}% self and {:.1}% total of {}",
        paint(STRONG, &function.name),
        binary.map(|file| format!(" in {}", file_name(file))).unwrap_or_default(),
        percent(own, all),
        percent(total, all),
        match mode.is_memory() {
            true => format!("{} {}", mode.amount(all), mode.label()),
            false => counted(all, &format!("{} sample", mode.label())),
        },
    );
    ensure!(
        !(arguments.asm && mode.is_memory()),
        "a memory profile has lines, but no instructions; leave out --asm"
    );
    let subject =
        AnnotatedFunction { arguments, function, samples, mode, recorded: profile.started };
    let listing =
        if arguments.asm { instructions::listing(&subject) } else { lines::listing(&subject) }?;
    print(&[vec![heading], listing].concat())?;
    answer.note_texts(Audience::Command).iter().map(|it| note(it)).for_each(say);
    if total < FEW_SAMPLES && !mode.is_memory() {
        let few = counted(total, "sample");
        say(note(&format!("the shares of only {few} are rough; record for longer, or raise -F")));
    }
    Ok(Status::Done)
}
