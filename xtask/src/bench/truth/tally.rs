//! Compares each profiler's first sample of a stop with the true stack, by address.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use super::logs::{Samples, Step, Stop};

pub const HEADING: &str = "| Program | Unwound | Compared | Whole | Whole but wrong | Marked and wrong \
    | Blamed wrongly | The same with `--repair` | | | | | perf, silently wrong |";
const MODES: [&str; 2] = ["plain", "--repair"];

#[derive(Default)]
pub struct Tally {
    stops: usize,
    unwound: usize,
    ours: [Ours; 2],
    perf_compared: usize,
    perf_wrong: usize,
}

#[derive(Default)]
struct Ours {
    compared: usize,
    whole: usize,
    wrong_whole: usize,
    wrong_marked: usize,
    blamed: usize,
    /// Blamed functions that keep a frame pointer at some stop.
    wrongly_blamed: BTreeSet<String>,
    /// How often each function was the last that was right, with one such stack.
    differences: BTreeMap<String, (usize, String)>,
}

impl Tally {
    pub fn of_stops(stops: usize, unwound: usize) -> Self {
        Self { stops, unwound, ..Self::default() }
    }

    /// A stack may leave out the last `start_up` frames.
    pub fn compare(
        &mut self,
        stops: &[Stop],
        mappings: &[u64],
        start_up: usize,
        ours: [&Samples<Step>; 2],
        perf: &Samples<u64>,
    ) {
        self.ours = ours.map(|samples| Ours::of(during(stops, samples), mappings, start_up));
        for (stop, stack) in during(stops, perf) {
            let needed = &stop.addresses[..stop.addresses.len().saturating_sub(start_up)];
            self.perf_compared += 1;
            self.perf_wrong += usize::from(!stack.starts_with(needed));
        }
    }

    pub fn add(&mut self, other: Self) {
        self.stops += other.stops;
        self.unwound += other.unwound;
        self.perf_compared += other.perf_compared;
        self.perf_wrong += other.perf_wrong;
        for (sum, other) in self.ours.iter_mut().zip(other.ours) {
            sum.compared += other.compared;
            sum.whole += other.whole;
            sum.wrong_whole += other.wrong_whole;
            sum.wrong_marked += other.wrong_marked;
            sum.blamed += other.blamed;
            sum.wrongly_blamed.extend(other.wrongly_blamed);
            sum.differences.extend(other.differences);
        }
    }

    pub fn examples(&self) -> impl Iterator<Item = String> {
        self.ours.iter().zip(MODES).flat_map(|(ours, mode)| {
            let wrong = ours.differences.iter().map(move |(name, (count, example))| {
                format!("{mode}: {count} differ above {name}, such as\n{example}")
            });
            wrong
                .chain(ours.wrongly_blamed.iter().map(move |name| format!("{mode}: blames {name}")))
        })
    }
}

fn during<'a, T>(
    stops: &'a [Stop],
    samples: &'a Samples<T>,
) -> impl Iterator<Item = (&'a Stop, &'a [T])> {
    stops.iter().filter_map(|stop| Some((stop, &samples.range(stop.time.clone()).next()?.1[..])))
}

impl Ours {
    fn of<'a>(
        pairs: impl Iterator<Item = (&'a Stop, &'a [Step])>,
        mappings: &[u64],
        start_up: usize,
    ) -> Self {
        let (mut ours, mut blamed, mut linking) = (Self::default(), HashSet::new(), HashSet::new());
        for (stop, steps) in pairs {
            let is_whole = steps.iter().all(|step| matches!(step, Step::Frame { .. }));
            let mut last_right = "the leaf";
            for (step, (&truth, &is_linked)) in
                steps.iter().zip(stop.addresses.iter().zip(&stop.is_linked))
            {
                let Step::Frame { address, name, is_blamed } = step else { break };
                if *address != truth {
                    break;
                }
                last_right = name;
                // Both libc and the vDSO have a `clock_gettime`.
                let function = (name, mappings.partition_point(|&start| start <= truth));
                blamed.extend(is_blamed.then_some(function));
                linking.extend(is_linked.then_some(function));
            }
            ours.compared += 1;
            ours.whole += usize::from(is_whole);
            if !agrees(steps, &stop.addresses, start_up) {
                *if is_whole { &mut ours.wrong_whole } else { &mut ours.wrong_marked } += 1;
                let example = || (0, side_by_side(steps, &stop.addresses));
                ours.differences.entry(last_right.into()).or_insert_with(example).0 += 1;
            }
        }
        ours.wrongly_blamed = blamed.intersection(&linking).map(|it| it.0.clone()).collect();
        Self { blamed: blamed.len(), ..ours }
    }
}

/// Every frame is true and in order, and frames are missing only where a marker says so.
fn agrees(steps: &[Step], truth: &[u64], start_up: usize) -> bool {
    match steps {
        [] => truth.len() <= start_up,
        [Step::Marker(_)] => true,
        [Step::Marker(_), rest @ ..] => {
            (1..truth.len()).any(|missing| agrees(rest, &truth[missing..], start_up))
        }
        [Step::Frame { address, .. }, rest @ ..] => {
            truth.first() == Some(address) && agrees(rest, &truth[1..], start_up)
        }
    }
}

fn side_by_side(steps: &[Step], truth: &[u64]) -> String {
    let text = |step: &Step| match step {
        Step::Frame { address, name, .. } => format!("{address:x} {name}"),
        Step::Marker(marker) => marker.clone(),
    };
    format!("  ours: {:?}\n  true: {truth:x?}", Vec::from_iter(steps.iter().map(text)))
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |part: usize, all: usize| format!("{:.1}%", 100.0 * part as f64 / all as f64);
        write!(out, "{} |", percent(self.unwound, self.stops))?;
        for ours in &self.ours {
            let Ours { compared, wrong_whole, wrong_marked, blamed, .. } = *ours;
            let (whole, wrongly) = (percent(ours.whole, compared), ours.wrongly_blamed.len());
            write!(
                out,
                " {compared} | {whole} | {wrong_whole} | {wrong_marked} | {wrongly} of {blamed} |"
            )?;
        }
        write!(out, " {} |", percent(self.perf_wrong, self.perf_compared))
    }
}

#[cfg(test)]
mod tests {
    use super::super::logs;
    use super::*;

    /// The true stack is 1, 2, 3 and two start-up frames. Only 2 has a frame pointer. 3 starts a file.
    fn tally(stack: &str) -> Ours {
        let stops = logs::stops("10 20 1 2+ 3 a b").expect("it is valid");
        let samples =
            logs::ours(&format!("15 7 7 running 1 app;{stack}"), "7").expect("it is valid");
        Ours::of(during(&stops, &samples), &[1, 3], 2)
    }

    #[test]
    fn each_kind_of_difference_is_counted() {
        for (stack, wrong) in [
            ("c;0x3;b;0x2;a;0x1", [0, 0]),
            ("[truncated];a;0x1", [0, 0]),
            ("c;0x3;[caller missing];a;0x1", [0, 0]),
            ("c;0x3;a;0x1", [1, 0]),
            ("b;0x2;a;0x1", [1, 0]),
            ("c;0x3;b;0x9;a;0x1", [1, 0]),
            ("[truncated];c;0x3;a;0x1", [0, 1]),
        ] {
            let ours = tally(stack);
            assert_eq!([ours.wrong_whole, ours.wrong_marked], wrong, "{stack}");
        }
    }

    #[test]
    fn a_function_with_a_frame_pointer_is_blamed_wrongly() {
        let ours = tally("c;0x3;b;0x2!;a;0x1!");
        assert_eq!((ours.blamed, ours.wrongly_blamed), (2, ["b".to_owned()].into()));
        assert_eq!(tally("b;0x3!;b;0x2;a;0x1").wrongly_blamed, [].into());
    }
}
