//! Reads what the unwinder and the profilers have written. Every stack has its leaf first.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};

/// The thread stood still for this time.
pub struct Stop {
    pub time: Range<u64>,
    pub addresses: Vec<u64>,
    /// For each frame, whether its frame pointer led to its caller.
    pub is_linked: Vec<bool>,
}

pub enum Step {
    Frame { address: u64, name: String, is_blamed: bool },
    Marker(String),
}

/// Stacks by the time of their sample.
pub type Samples<T> = BTreeMap<u64, Vec<T>>;

fn hex(text: &str) -> Result<u64> {
    u64::from_str_radix(text, 16).with_context(|| format!("`{text}` is no address"))
}

/// The address at which each mapping starts, in order.
pub fn mappings(log: &str) -> Result<Vec<u64>> {
    log.lines().map(hex).collect()
}

pub fn stops(log: &str) -> Result<Vec<Stop>> {
    let stop = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        let ([from, until], frames) = words.split_first_chunk().context("a stop without times")?;
        Ok(Stop {
            time: from.parse()?..until.parse()?,
            addresses: frames
                .iter()
                .map(|it| hex(it.trim_end_matches('+')))
                .collect::<Result<_>>()?,
            is_linked: frames.iter().map(|it| it.ends_with('+')).collect(),
        })
    };
    log.lines().map(stop).collect()
}

/// A `--sample-log` with `--addresses`, in which each frame is followed by its address.
pub fn ours(log: &str, tid: &str) -> Result<Samples<Step>> {
    let mut samples = Samples::new();
    for line in log.lines() {
        let fields = Vec::from_iter(line.splitn(6, ' '));
        let &[time, _, thread, _, _, stack] = &fields[..] else { continue };
        let (mut labels, mut steps) = (stack.rsplit(';'), Vec::new());
        while let Some(label) = labels.next() {
            steps.push(match label.strip_prefix("0x") {
                None => Step::Marker(label.into()),
                Some(address) => Step::Frame {
                    address: hex(address.trim_end_matches('!'))?,
                    name: labels.next().context("an address without a frame")?.into(),
                    is_blamed: address.ends_with('!'),
                },
            });
        }
        // The process's name.
        steps.pop();
        samples.extend((thread == tid).then_some((time.parse()?, steps)));
    }
    Ok(samples)
}

/// `perf script -F time,ip --ns`
pub fn perf(log: &str) -> Result<Samples<u64>> {
    let sample = |text: &str| {
        let (time, stack) = text.split_once(':').context("a sample without a time")?;
        let addresses = stack.split_whitespace().map(hex).collect::<Result<_>>()?;
        Ok((time.trim().replace('.', "").parse()?, addresses))
    };
    log.split_terminator("\n\n").map(sample).collect()
}
