//! Runs a query over the windows of a history.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;

use super::catalog::{Archive, Catalog, Piece, bounds, extent};
use super::reading::{Misses, read_pieces};
use crate::profile::{Mode, Profile, StackLimit, Window, WindowKind, label};
use crate::query::answer::{Answer, Contents, Query, has};
use crate::query::merge::Merged;
use crate::query::timeline::Timeline;
use crate::query::totals::Totals;
use crate::text::counted;

/// A range is read with every stack if its files take no more than this, which is about a second's work.
const EXACT_BYTES: u64 = 8 << 20;
/// A sum of thinned files has little detail to lose past this, and is quicker to draw.
const THINNED_SUM_ENTRIES: usize = 50_000;
/// How often a query starts anew because the daemon has merged some of its windows meanwhile.
const ATTEMPTS: usize = 10;

/// How a history is read, and which parts of the answer are worked out.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub archive: &'a dyn Archive,
    pub sum: bool,
    pub timeline: bool,
    /// Whether to read no roll-up that lacks stacks, however long that takes.
    pub full_resolution: bool,
    /// Is told how many of how many windows have been read, and can end the work.
    pub progress: &'a (dyn Fn(u64, u64) -> ControlFlow<()> + Sync),
}

/// What a pass over the windows has found, besides their samples.
#[derive(Default)]
struct Findings {
    contents: Contents,
    /// How many recorded windows have been read, and how many of those lack the waits that are wanted.
    read: u64,
    without_waits: u64,
    misses: Misses,
}

impl Query {
    /// The windows in the range. Fails if there are none.
    pub fn select_windows(&self, all: &[Window]) -> Result<Vec<Window>> {
        ensure!(
            !all.is_empty(),
            "the store is empty; wait for its first window to end, 10 s by default"
        );
        let is_wanted = |window: &&Window| self.range.overlaps(window.start, window.length);
        match Vec::from_iter(all.iter().filter(is_wanted).copied()) {
            none if none.is_empty() => bail!(
                "no window is in that range; the store holds {}, and --timeline shows its gaps",
                extent(all)
            ),
            windows => Ok(windows),
        }
    }

    /// Returns the windows that `select` has chosen from all, with the answer for them.
    pub fn over_history(
        &self,
        reading: Reading<'_>,
        mut select: impl FnMut(&[Window]) -> Result<Vec<Window>>,
    ) -> Result<(Vec<Window>, Answer)> {
        let mut catalog = reading.archive.catalog()?;
        for _ in 0..ATTEMPTS {
            let windows = select(&catalog.windows)?;
            let (answer, gone) = self.over_windows(reading, &catalog, &windows);
            if !gone.is_empty() {
                catalog = reading.archive.catalog()?;
            }
            let mut merged = catalog.windows.iter().filter(|it| it.kind == WindowKind::Merged);
            if !merged.any(|merged| gone.iter().any(|it| it != merged && merged.holds(it))) {
                return Ok((windows, answer));
            }
        }
        bail!("the windows are merged faster than they can be read; raise `max_store_size`")
    }

    /// Also returns the windows that have gone since they were listed.
    fn over_windows(
        &self,
        reading: Reading<'_>,
        catalog: &Catalog,
        windows: &[Window],
    ) -> (Answer, Vec<Window>) {
        let timeline = reading.timeline.then(|| self.timeline(reading, catalog, windows));
        let (timeline, of_timeline) = timeline.unzip();
        let (sum, of_sum) = reading.sum.then(|| self.sum(reading, catalog, windows)).unzip();
        let passes = [&of_timeline, &of_sum].into_iter().flatten();
        let gone = Vec::from_iter(passes.flat_map(|findings| findings.misses.gone.clone()));
        let Findings { contents, read, without_waits, misses } =
            of_sum.or(of_timeline).unwrap_or_default();
        let (profile, mut remarks) = sum.unwrap_or_default();

        if let Some((_, example)) = misses.unreadable.first() {
            let count: u64 = misses.unreadable.iter().map(|(window, _)| window.count).sum();
            let count = counted(count, "unreadable window");
            remarks.insert(0, format!("{count} left out, starting with {example}"));
        }
        if without_waits < read {
            remarks.extend(self.filter.absent_keys(&contents.label_keys));
        }
        if without_waits > 0 {
            let count = counted(without_waits, "window");
            remarks.push(format!("{count} without waiting time left out"));
        }
        if read > 1 && profile.entries().any(|it| it.labels.has(label::NEVER_RAN)) {
            remarks
                .push("in a store, a thread \"never ran\" if it waited for a whole window".into());
        }
        if reading.sum || !self.filter.pids.is_empty() {
            remarks.extend(self.resolution(windows));
        }
        let range = extent(windows);
        let if_empty = if without_waits == read && read > 0 {
            format!(
                "no window from {range} has waiting time; set `wall = true` in the service's config"
            )
        } else if self.filter.is_empty() {
            format!("no samples from {range}: nothing ran on a CPU; try a wider range")
        } else {
            format!("no samples from {range} match the filters; leave them out to see what ran")
        };
        (Answer { profile, timeline, detail: contents.detail, remarks, if_empty }, gone)
    }

    fn sum(
        &self,
        reading: Reading<'_>,
        catalog: &Catalog,
        windows: &[Window],
    ) -> ((Profile, Vec<String>), Findings) {
        let archive = reading.archive;
        let mut pieces = catalog.pieces(windows, |rollup| !rollup.is_thinned);
        let is_exact_wanted = reading.full_resolution || self.needs_pids();
        if !is_exact_wanted && is_large(archive, &pieces) {
            pieces = catalog.pieces(windows, |_| true);
        }
        let mut thinned =
            pieces.iter().filter(|piece| piece.file.is_thinned && !is_exact_wanted).peekable();
        let mut merged = Merged::new(match thinned.peek() {
            Some(_) => StackLimit::strict(THINNED_SUM_ENTRIES, THINNED_SUM_ENTRIES / 2),
            None => StackLimit::of_recording(self.view.command_lines),
        });
        let has_more_stacks = thinned.flat_map(|piece| piece.windows).any(|it| !it.is_thinned);

        let wanted = self.mode.unwrap_or(Mode::Cpu);
        let kept = if wanted == Mode::Cpu { Mode::Cpu } else { Mode::Wall };
        let select = |it: Profile| Found {
            contents: Contents::of(&it),
            wanted: has(it.mode, wanted).then(|| self.filter.select(&it, self.view, kept)),
        };
        let read = |file: &Window| Ok(archive.read(file)?.map(select));
        let findings = read_all(reading, catalog, pieces, read, |profile| merged.add(profile));
        let (profile, mut remarks) = merged.finish();
        remarks.extend(has_more_stacks.then(|| {
            "roll-ups without the rarest stacks were read to save time; a shorter range has \
             them, and so has `report --full-resolution`"
                .into()
        }));
        ((profile, remarks), findings)
    }

    fn timeline(
        &self,
        reading: Reading<'_>,
        catalog: &Catalog,
        windows: &[Window],
    ) -> (Timeline, Findings) {
        // Stored totals have no pids, so a merged window is one step for those.
        let (archive, by_pid) = (reading.archive, !self.filter.pids.is_empty());
        let step =
            |it: &Window| if by_pid { it.length } else { it.length.div_f64(it.count as f64) };
        let (first, last) = bounds(windows);
        let span = last.min(self.range.until).duration_since(first.max(self.range.since));
        let longest = windows.iter().map(step).max().unwrap_or_default();
        let mut timeline = Timeline::new(span.unsigned_abs(), longest);

        let wanted = self.mode.unwrap_or(Mode::Cpu);
        let read = |file: &Window| {
            let found = match by_pid {
                true => (archive.read(file)?)
                    .map(|it| (Contents::of(&it), Totals::of(&self.filter.apply(it), file))),
                false => archive.read_totals(file)?.map(|it| (Contents::of_totals(&it), it)),
            };
            Ok(found.map(|(contents, it)| Found {
                contents,
                wanted: has(it.mode, wanted).then_some(it),
            }))
        };
        let findings =
            read_all(reading, catalog, catalog.pieces(windows, |_| !by_pid), read, |totals| {
                timeline.add(&totals, self.range, |group| {
                    wanted.includes(group.state) && self.filter.accepts_group(group)
                });
            });
        (timeline, findings)
    }

    /// Thinned sums drop the pids of names that have many.
    fn needs_pids(&self) -> bool {
        self.view.command_lines || !self.filter.pids.is_empty()
    }

    /// Says which of the windows have been merged, and what follows from that.
    fn resolution(&self, windows: &[Window]) -> Vec<String> {
        let merged = windows.iter().filter(|window| window.kind == WindowKind::Merged);
        let merged = Vec::from_iter(merged.copied());
        let lengths = merged.iter().map(|it| it.length.as_secs_f64().round().max(1.0) as u64);
        let Some((shortest, longest)) = lengths.clone().min().zip(lengths.max()) else {
            return Vec::new();
        };
        let text = |seconds| humantime::format_duration(Duration::from_secs(seconds)).to_string();
        let resolution = match 2 * shortest < longest {
            true => format!("between {} and {}", text(shortest), text(longest)),
            false => text(longest),
        };
        // A browser may be in another zone.
        let zone = bounds(&merged).1.to_zoned_datetime(TimeZone::system());
        let mut remarks = vec![format!(
            "from {} {} the resolution is {resolution}, as old windows are merged to save space; \
             each counts in full",
            extent(&merged),
            zone.strftime("UTC%:z"),
        )];
        remarks.extend((self.needs_pids() && merged.iter().any(|it| it.is_thinned)).then(|| {
            "where a merged window had many processes of one name, the smaller ones have no pid; \
             filter by name with --comm"
                .into()
        }));
        remarks
    }
}

/// What one file has.
struct Found<T> {
    contents: Contents,
    /// None if the file lacks the waits that are wanted.
    wanted: Option<T>,
}

fn read_all<T: Send>(
    reading: Reading<'_>,
    catalog: &Catalog,
    pieces: Vec<Piece<'_>>,
    read: impl Fn(&Window) -> Result<Option<Found<T>>> + Sync,
    mut take: impl FnMut(T) + Send,
) -> Findings {
    let (all, mut findings) = (pieces.iter().map(|it| it.file.count).sum(), Findings::default());
    let misses = read_pieces(reading.archive, catalog, pieces, read, |piece, found| {
        findings.read += piece.file.count;
        match found.wanted {
            Some(wanted) => {
                findings.contents.add(found.contents);
                take(wanted);
            }
            None => findings.without_waits += piece.file.count,
        }
        (reading.progress)(findings.read, all)
    });
    Findings { misses, ..findings }
}

fn is_large(archive: &dyn Archive, pieces: &[Piece<'_>]) -> bool {
    let left = |left: u64, piece: &Piece<'_>| left.checked_sub(archive.bytes(&piece.file));
    pieces.iter().try_fold(EXACT_BYTES, left).is_none()
}
