//! Orders a pprof message so that it packs into about three quarters of the space.

use super::proto::{Profile, Text};

/// gzip's level for a message in this order. A higher one gains under 2%.
pub const GZIP_LEVEL: u32 = 6;

/// Puts similar strings and stacks next to each other, as gzip finds only the repeats within 32 KiB.
pub fn sort(profile: &mut Profile) {
    let mut strings = Vec::from_iter(profile.strings.drain(..).zip(0..));
    strings.sort_unstable();
    let mut place_of = vec![0; strings.len()];
    for (string, old) in strings {
        place_of[old] = profile.strings.len();
        profile.strings.push(string);
    }
    let value_types = profile.sample_types.iter_mut().chain(&mut profile.period_type);
    let labels = profile.samples.iter_mut().flat_map(|sample| &mut sample.labels);
    let texts = (value_types.flat_map(|it| [&mut it.kind, &mut it.unit]))
        .chain(labels.flat_map(|it| [&mut it.key, &mut it.text]))
        .chain(profile.mappings.iter_mut().flat_map(|it| [&mut it.file, &mut it.build_id]))
        .chain(profile.functions.iter_mut().flat_map(|it| it.texts_mut()))
        .chain([&mut profile.mode]);
    texts.for_each(|text| *text = place_of[*text as usize] as Text);

    profile
        .samples
        .sort_by(|one, other| one.location_ids.iter().rev().cmp(other.location_ids.iter().rev()));
}
