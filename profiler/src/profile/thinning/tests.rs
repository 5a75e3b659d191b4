//! What a thinned profile keeps, and that it shows no call that was not made.

use std::collections::{BTreeMap, BTreeSet};

use crate::profile::*;

/// A name says what its frame is: `own…` is the program's, `py…` Python's, `k…` the kernel's, and `i…` inlined.
fn add(profile: &mut Profile, stack: &str, pid: u32, samples: u64) {
    let frames = stack.split(';').enumerate().map(|(depth, name)| {
        profile.intern(match name {
            _ if depth == 0 => Frame::new(Role::Process, name),
            _ if name.starts_with('[') => Frame::new(Role::Marker, name),
            _ if name.starts_with("py") => Frame::in_language(language::PYTHON, name),
            _ if name.starts_with('k') => Frame::new(Role::Kernel, name),
            _ => Frame { is_inlined: name.starts_with('i'), ..Frame::new(Role::Native, name) },
        })
    });
    let frames = Vec::from_iter(frames);
    let stack = profile.intern_stack(Stack { verdict: Verdict::Complete, frames: &frames });
    let labels = profile.intern_labels(&Labels::new());
    profile.add(SampleKey { stack, labels, pid: Some(pid), state: State::Running }, samples);
}

fn thin(profile: &mut Profile, entries: usize) {
    let own = |profile: &Profile| profile.by_frame(|frame| frame.name.starts_with("own"));
    assert!(profile.merge_rare_stacks(StackLimit::strict(entries, entries), own));
}

fn stacks(profile: &Profile) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (frames, samples) in profile.stacks() {
        *sums.entry(Vec::from_iter(frames.map(|it| &*it.name)).join(";")).or_default() += samples;
    }
    sums
}

#[test]
fn each_sort_of_innermost_function_keeps_its_time_and_no_call_is_made_up() {
    let mut profile = Profile::default();
    for n in 0..200 {
        let stack =
            format!("app;own_main;a{n};own_work;b;py_lib;[caller missing];c;d;i_copy;k_a;k_b");
        add(&mut profile, &stack, 1, 1);
    }
    thin(&mut profile, 40);
    let expected = "app;own_main;[rare stacks];own_work;[rare stacks];py_lib;[caller missing];\
                    [rare stacks];d;i_copy;[rare stacks];k_b";
    assert_eq!(stacks(&profile), BTreeMap::from([(expected.into(), 200)]));
}

#[test]
fn a_rare_functions_time_goes_to_no_other_function() {
    let mut profile = Profile::default();
    (0..200).for_each(|n| add(&mut profile, &format!("app;own_main;own_{n}"), 1, 1));
    thin(&mut profile, 4);
    assert_eq!(stacks(&profile)["app;own_main;[rare functions]"], 199);
    let stand_in = profile.frames().find(|frame| *frame.name == *RARE_FUNCTIONS).unwrap();
    assert_eq!((stand_in.role, stand_in.origin), (Role::Native, Some(Origin::Program)));
}

#[test]
fn a_quiet_process_keeps_its_stacks_and_only_a_crowd_loses_its_pids() {
    let mut profile = Profile::default();
    (0..5000).for_each(|n| add(&mut profile, &format!("cc1;main;pass{n};leaf"), 100 + n, 2));
    add(&mut profile, "cc1;main;stuck;leaf", 2, 1000);
    (0..3).for_each(|n| add(&mut profile, &format!("cron;main;job{n};leaf"), 3, 1));
    thin(&mut profile, 100);
    assert_eq!(
        BTreeSet::from_iter(profile.entries().map(|it| it.pid)),
        [None, Some(2), Some(3)].into()
    );
    assert_eq!(stacks(&profile).keys().filter(|it| it.starts_with("cron;main;job")).count(), 3);
}

#[test]
fn thinning_again_and_again_keeps_the_limit_the_samples_and_the_real_calls() {
    let (mut profile, mut calls) = (Profile::default(), BTreeSet::new());
    let mut random = fastrand::Rng::with_seed(2);
    for round in 1..=5 {
        for _ in 0..3000 {
            let mut names = vec!["app".to_owned()];
            // Skewed, so that some paths are common.
            let mut name = |depth| format!("f{depth}_{}", random.u32(1..).trailing_zeros());
            names.extend((0..round + 6).map(&mut name));
            calls.extend(names.array_windows::<2>().cloned());
            add(&mut profile, &names.join(";"), 1, 1);
        }
        thin(&mut profile, 400);
        assert!((300..=440).contains(&profile.entry_count()), "{}", profile.entry_count());
        assert_eq!(profile.samples(), round * 3000);
    }
    for stack in stacks(&profile).keys() {
        let names = Vec::from_iter(stack.split(';').map(String::from));
        let is_true = |call: &[String; 2]| {
            calls.contains(call) || call.iter().any(|it| it.starts_with("[rare"))
        };
        assert!(names.array_windows().all(is_true), "{stack}");
    }
}
