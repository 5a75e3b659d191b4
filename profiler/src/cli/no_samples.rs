//! Says why a recording has no samples, and what to try.

use std::time::Duration;

use super::session::Ending;
use super::summary;
use crate::format::summary::Run;
use crate::profile::{Mode, Profile};
use crate::sampler::PERIODS_TO_FIRST_TICKS;

/// `has_left_out` is whether the target had running descendants that were not sampled.
pub fn explain(profile: &Profile, run: &Run, ending: Ending, has_left_out: bool) -> String {
    let cause = if profile.mode == Mode::Cpu && profile.lost > 0 {
        "the target ran, but every tick was lost; lower -F, or sample for longer".into()
    } else if ending != Ending::TargetExited && is_before_first_ticks(profile) {
        "the recording was too brief for its frequency; raise -F, or sample for longer".into()
    } else if let Some(phrase) = summary::wait_for_cpu(profile, run) {
        format!("the target {phrase}; see where with --wall")
    } else if has_left_out {
        "the target itself was idle, and its running descendants were left out; add --subprocesses"
            .into()
    } else {
        idle_or_brief(profile, ending)
    };
    format!("no samples: {cause}")
}

fn is_before_first_ticks(profile: &Profile) -> bool {
    let periods = Duration::from_secs(PERIODS_TO_FIRST_TICKS.into());
    profile.mode == Mode::Cpu && profile.duration * profile.frequency_hz < periods
}

fn idle_or_brief(profile: &Profile, ending: Ending) -> String {
    let (seconds, hertz) = (profile.duration.as_secs_f64(), profile.frequency_hz);
    match (profile.mode, ending) {
        (Mode::Cpu, Ending::TargetExited) => format!(
            "the target exited after {seconds:.2} s, and was idle or too brief for {hertz} Hz; \
             raise -F, give it more work, or see where it waits with --wall"
        ),
        (Mode::Cpu, _) => format!(
            "the target was idle for these {seconds:.2} s, and only time on a CPU is sampled; \
             see where it waits with --wall, or put it under load"
        ),
        (Mode::Memory | Mode::Allocated, Ending::TargetExited) => format!(
            "the target exited after {seconds:.2} s, before any allocation was seen; let it run for longer"
        ),
        (Mode::Memory | Mode::Allocated, _) => format!(
            "no allocation was seen in these {seconds:.2} s, and the resident set has not grown; \
             record for longer, or put the target under load"
        ),
        (Mode::OffCpu, _) => format!(
            "no thread waited at a tick of these {seconds:.2} s; see where it runs with --wall"
        ),
        (Mode::Wall, _) => format!(
            "no thread of the target was seen at a tick of these {seconds:.2} s at {hertz} Hz; \
             check the target, raise -F, or sample for longer"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_whose_ticks_were_all_lost_was_not_idle() {
        let mut profile = Profile::default();
        (profile.duration, profile.frequency_hz) = (Duration::from_secs(1), 100);
        let run = Run::without_sampling(Vec::new());
        assert!(explain(&profile, &run, Ending::TargetExited, false).contains("idle"));
        profile.lost = 1;
        assert!(explain(&profile, &run, Ending::TargetExited, false).contains("was lost"));
    }
}
