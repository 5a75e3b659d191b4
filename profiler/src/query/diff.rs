//! Whether two profiles can be compared, and how they differ as wholes.

use crate::profile::{Profile, State, Verdict, percent};

/// The least difference in whole stacks that spoils a comparison, in percentage points.
pub const WHOLENESS_GAP: f64 = 10.0;

/// Each state's share of the threads' time, before and after. Empty for CPU profiles.
pub fn states(before: &Profile, after: &Profile) -> Vec<(State, [f64; 2])> {
    let share = |it: &Profile, state| percent(it.thread_samples_in(state), it.thread_samples());
    let has_states = before.mode.has_waits() && !before.lacks_states() && !after.lacks_states();
    let all = State::of_threads().filter(|_| has_states);
    let shares = all.map(|state| (state, [share(before, state), share(after, state)]));
    shares.filter(|(_, shares)| *shares != [0.0; 2]).collect()
}

/// Whether the samples of the two profiles mean the same.
pub fn are_comparable(before: &Profile, after: &Profile) -> bool {
    before.mode == after.mode || (before.only_waits() && after.only_waits())
}

/// Says why two comparable profiles may still not have been recorded in the same way.
pub fn recording_difference(before: &Profile, after: &Profile) -> Option<&'static str> {
    let may_be_off_cpu = |it: &Profile| it.frequency_hz == 0 && it.only_waits();
    if before.has_tasks() != after.has_tasks() {
        return Some(
            "only one has asyncio tasks or goroutines, which add to the time of the threads; give --no-tasks to both or neither",
        );
    }
    ((may_be_off_cpu(before) && !after.only_waits()) || (may_be_off_cpu(after) && !before.only_waits()))
        .then_some("only one has running time, and folded stacks do not say whether the other is off-CPU; compare .pb.gz files")
}

/// The CPU or the memory that each profile used, in words. None unless both say.
pub fn overall_use(before: &Profile, after: &Profile) -> Option<String> {
    if after.mode.is_memory() {
        let [before, later] = [before, after].map(|it| it.mode.amount(it.samples()));
        return Some(format!("Memory: {before} {} before, {later} after", after.mode.label()));
    }
    let used = |profile: &Profile| {
        Some(format!("{:.2} cores for {:.1} s", profile.cores()?, profile.duration.as_secs_f64()))
    };
    Some(format!("CPU: {} before, {} after", used(before)?, used(after)?))
}

/// Describes a large difference in the profiles' shares of whole or broken stacks.
///
/// Folded stacks are never known to be whole, but their markers say which are broken.
pub fn wholeness_difference(before: &Profile, after: &Profile) -> Option<String> {
    let broken = |profile: &Profile| {
        let verdicts = Verdict::ALL.into_iter().filter(|&verdict| verdict > Verdict::Unverified);
        percent(verdicts.map(|verdict| profile.samples_with(verdict)).sum(), profile.samples())
    };
    let is_judged = |profile: &Profile| profile.percent_whole() > 0.0;
    let whole = ("whole", before.percent_whole(), after.percent_whole());
    let whole = Some(whole).filter(|_| is_judged(before) && is_judged(after));
    let shares = whole.into_iter().chain([("broken", broken(before), broken(after))]);
    let (what, before, after) =
        shares.into_iter().find(|(_, before, after)| (before - after).abs() >= WHOLENESS_GAP)?;
    Some(format!("{before:.0}% of the stacks are known to be {what} before, and {after:.0}% after"))
}
