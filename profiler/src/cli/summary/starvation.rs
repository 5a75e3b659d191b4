//! Says that a target which uses little CPU is starved, or else that it is idle.

use crate::cli::style::{STRONG, paint};
use crate::format::summary::Run;
use crate::profile::{Mode, Profile, Reason, State};

const IDLE_CORES: f64 = 0.25;
/// A target is starved if at least this many threads wait for a CPU on average,
const STARVED_THREADS: f64 = 0.25;
/// and for at least this share of the time in which they could run.
const STARVED_SHARE: f64 = 1.0 / 3.0;
/// A limit is a setting that the user can change, so it is named sooner.
const THROTTLED_THREADS: f64 = 0.05;

pub fn lines(profile: &Profile, run: &Run) -> Vec<String> {
    let is_idle = run.suggests_wall && busy_cores(profile).is_some_and(|cores| cores < IDLE_CORES);
    let idle = "The target was mostly idle. To see where it waits, add --wall.";
    let text = match wait_for_cpu(profile, run) {
        Some(phrase) => Some(format!("The target {phrase}.")),
        None => is_idle.then(|| idle.into()),
    };
    Vec::from_iter(text.map(|text| paint(STRONG, text)))
}

/// What to say after "the target". None unless it was starved.
pub fn wait_for_cpu(profile: &Profile, run: &Run) -> Option<String> {
    let waiting = match profile.mode {
        Mode::Cpu => run.cpu_waits.waited.div_duration_f64(profile.duration),
        _ => profile.threads_for(profile.thread_samples_in(State::Waiting(Reason::Cpu)))?,
    };
    let cores = busy_cores(profile)?;
    let share = waiting / (waiting + cores);
    let cause = match run.cpu_waits.limit {
        Some(limit) if waiting >= THROTTLED_THREADS => {
            format!(": its cgroup's limit is {limit:.2} cores")
        }
        // Short-lived processes are gone before their waits are read.
        Some(limit) if cores >= limit / 2.0 => {
            return Some(format!("was throttled: its cgroup's limit is {limit:.2} cores"));
        }
        _ if waiting >= STARVED_THREADS && share >= STARVED_SHARE => String::new(),
        _ => return None,
    };
    Some(format!("waited for a CPU {:.0}% of the time that it could run{cause}", 100.0 * share))
}

/// The target was on a CPU at each lost tick too.
fn busy_cores(profile: &Profile) -> Option<f64> {
    let lost = if profile.mode == Mode::Cpu { profile.lost } else { 0 };
    Some(profile.cores()? + profile.threads_for(lost)?)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn lost_ticks_are_time_on_a_cpu() {
        let mut profile = Profile::default();
        (profile.duration, profile.frequency_hz, profile.lost) = (Duration::from_secs(1), 100, 50);
        let mut run = Run { suggests_wall: true, ..Run::without_sampling(Vec::new()) };
        assert_eq!(lines(&profile, &run), [""; 0]);
        run.cpu_waits.waited = Duration::from_millis(500);
        let phrase = wait_for_cpu(&profile, &run).unwrap();
        assert_eq!(phrase, "waited for a CPU 50% of the time that it could run");
    }
}
