//! A function's machine code, with each instruction's share.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};

use super::subject::{AnnotatedFunction, gap, row, share, warning};
use crate::annotate::ListedInstruction;
use crate::cli::style::{STRONG, paint};
use crate::profile::Role;
use crate::text::{counted, file_name, shortened};

const NAME_WIDTH: usize = 80;

pub fn listing(subject: &AnnotatedFunction<'_>) -> Result<Vec<String>> {
    let (name, samples) = (&subject.function.name, &subject.samples);
    ensure!(
        subject.frame().role == Role::Native,
        "{name} is not native code from a file, so its instructions are not kept; leave out --asm"
    );
    match (samples.instructions.is_empty(), samples.without_address) {
        (true, 0) => bail!(
            "all samples of {name} are in what it calls, so no instruction has any; leave out --asm \
             to see the calls"
        ),
        (true, _) => bail!(
            "the input does not say which instructions of {name} were sampled, as only a recording's \
             own pprof file does; record again with `sudo fp-profile -o FILE.pb.gz --pid PID`"
        ),
        _ => {}
    }
    let remedy = |error| anyhow!("{error:#}; pass the build that was recorded to --binary");
    let program = subject.program().map_err(remedy)?;
    let sampled = BTreeSet::from_iter(samples.instructions.keys().copied());
    let functions = program.functions_at(&sampled).map_err(remedy)?;
    let starts = functions.iter().filter_map(|listed| Some(listed.first()?.address));
    let targets = functions.iter().flatten().filter_map(|instruction| instruction.target);
    let names = program.names_at(&starts.chain(targets).collect());
    let name_at = |address| Some(format!("<{}>", shortened(names.get(&address)?, NAME_WIDTH)));

    let all: u64 = samples.instructions.values().map(|it| it.samples).sum();
    let mut rows = vec![
        program.doubt.as_deref().map_or("The binary has the profile's build id.".into(), warning),
        format!(
            "Shares are of the {} in its instructions, with inlined code.",
            counted(all, "sample")
        ),
    ];
    if samples.without_address > 0 {
        let rest = counted(samples.without_address, "more sample");
        rows.push(warning(&format!("the input has {rest} without an address")));
    }
    let text = |instruction: &ListedInstruction| {
        let found = samples.instructions.get(&instruction.address);
        let (count, line) = found.map_or((0, None), |it| (it.samples, it.line));
        let target = instruction.target.and_then(name_at).unwrap_or_default();
        let code = format!("{} {target}", instruction.text);
        let line =
            line.map(|it| format!("{}:{}", file_name(&it.file), it.number)).unwrap_or_default();
        row(
            &format!("{}  {:8x}  {code:<40} {line}", share(count, all), instruction.address.0),
            count,
            all,
        )
    };
    let context = usize::from(subject.arguments.context);
    for listed in &functions {
        let name = listed.first().and_then(|first| name_at(first.address)).unwrap_or_default();
        rows.extend([String::new(), paint(STRONG, format!("  self   address  {name}").trim_end())]);
        let hot = BTreeSet::from_iter(
            (0..listed.len()).filter(|&at| sampled.contains(&listed[at].address)),
        );
        let is_shown =
            |at: usize| hot.range(at.saturating_sub(context)..=at + context).next().is_some();
        for (at, instruction) in listed.iter().enumerate() {
            if is_shown(at) {
                rows.push(text(instruction));
            } else if at == 0 || is_shown(at - 1) {
                rows.push(gap(13));
            }
        }
    }
    Ok(rows)
}
