//! The workload that a Kubernetes pod belongs to, from the way in which controllers name their pods.

use std::ops::RangeInclusive;

/// Kubernetes makes random names and hashes from these characters, so that they spell no word.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// What stands before the random suffix is cut to make a name this long, its dash included.
const LONGEST_NAME: usize = 63;

/// A pod that follows none of the patterns is a workload of its own.
pub fn workload_of(pod: &str) -> &str {
    let is_generated = |letter| GENERATED.contains(letter);
    let is_digit = |letter: char| letter.is_ascii_digit();
    let was_cut = pod.len() == LONGEST_NAME;
    let owner = match pod.split_at_checked(pod.len().saturating_sub(SUFFIX_LENGTH)) {
        Some((start, suffix)) if suffix.chars().all(is_generated) => {
            start.strip_suffix('-').or(was_cut.then_some(start))
        }
        _ => None,
    };
    let workload = match owner {
        // A Deployment adds a hash to name a ReplicaSet, and a CronJob the minute to name a Job.
        Some(owner) => {
            without_last_word(owner, if was_cut { 1..=10 } else { 6..=10 }, is_generated)
                .or_else(|| without_last_word(owner, if was_cut { 1..=8 } else { 8..=8 }, is_digit))
                .or(Some(owner))
        }
        // A StatefulSet numbers its pods.
        None => without_last_word(pod, 1..=4, is_digit),
    };
    workload.filter(|name| !name.is_empty()).unwrap_or(pod)
}

fn without_last_word(
    name: &str,
    lengths: RangeInclusive<usize>,
    is_allowed: impl Fn(char) -> bool,
) -> Option<&str> {
    let (start, word) = name.rsplit_once('-')?;
    (lengths.contains(&word.len()) && word.chars().all(is_allowed)).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_controllers_suffix_is_dropped() {
        for (pod, workload) in [
            ("shop-api-7d9f8b6c54-x2k4p", "shop-api"),
            ("shop-api-fb8cc4d9-99999", "shop-api"),
            ("node-exporter-q7tzw", "node-exporter"),
            ("fluentd-nfs-q7tzw", "fluentd-nfs"),
            ("postgres-12", "postgres"),
            ("backup-29975040-b5n8r", "backup"),
            ("migrate-v2-b5n8r", "migrate-v2"),
        ] {
            assert_eq!(workload_of(pod), workload);
        }
    }

    #[test]
    fn a_name_that_was_cut_gives_the_same_workload_after_a_rollout() {
        for length in 40..=63 {
            let deployment = "a".repeat(length);
            for hash in ["7d9f8b6c54", "fb8cc4d9"] {
                let pod = format!("{:.58}x2k4p", format!("{deployment}-{hash}-"));
                assert_eq!(workload_of(&pod), &deployment[..length.min(58)], "{pod}");
            }
        }
    }

    #[test]
    fn other_names_stay() {
        for pod in
            ["debug", "shop-admin", "etcd-control-plane", "-x2k4p", "-1", "zürich", "é1234", ""]
        {
            assert_eq!(workload_of(pod), pod);
        }
    }
}
