//! The rows of `top`, for the screen and for plain text alike.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::recent::{Recent, Scope};
use crate::cli::args::{Only, TopArguments};
use crate::cli::title;
use crate::profile::{Frame, Language, Mode, Profile, Role, View, percent};
use crate::query::callers::{self, Callers};
use crate::query::own::OwnRule;
use crate::query::standing::Standings;
use crate::query::{Names, culprits, tables, threads};
use crate::text::{counted, file_name};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Listing {
    #[default]
    Functions,
    Threads,
    Processes,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    First,
    Second,
    Name,
}

#[derive(Default)]
pub struct TableChoice {
    pub listing: Listing,
    pub order: Order,
    pub filter: String,
    pub scope: Scope,
    pub only: Only,
    pub own: OwnRule,
    /// Whether functions and callers leave out the idle waits.
    pub hides_idle: bool,
    /// The callers of a function, then of each caller that has been opened.
    pub callers_of: Vec<Key>,
}

impl TableChoice {
    pub fn of(arguments: &TopArguments) -> Self {
        let own = arguments.own.rule();
        let usual = if own.patterns.is_empty() { Only::All } else { Only::Own };
        let only = arguments.only.unwrap_or(usual);
        Self { only, own, hides_idle: arguments.hide_idle, ..Self::default() }
    }
}

/// What a row is, so that it stays selected as it moves.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Function { name: String, place: String, language: Option<Language> },
    Thread(u32),
    Process(u32),
}

pub struct Row {
    pub key: Key,
    /// The percentages in the first two columns.
    pub shares: [f64; 2],
    pub name: String,
    pub place: String,
}

pub struct TopTable {
    /// The headings of the two shares, the name and the place.
    pub headings: [String; 4],
    pub rows: Vec<Row>,
}

impl TopTable {
    pub fn of(recent: &Recent, settings: &TableChoice) -> Self {
        let scoped = (settings.scope != Scope::All).then(|| recent.sum_of(settings.scope));
        let profile = scoped.as_ref().unwrap_or(&recent.sum);
        let without_idle = settings.hides_idle.then(|| {
            let standings = Standings::of(profile, &settings.own.apply(profile));
            profile.select(View::ALL, |entry| !standings.is_idle(entry))
        });
        let profile = without_idle.as_ref().unwrap_or(profile);
        let function = settings.only.heading();
        let (headings, mut rows) = match (settings.listing, &settings.callers_of[..]) {
            (Listing::Functions, []) => {
                (["self", "total", &function, "In"], functions(profile, settings))
            }
            (Listing::Functions, path) => {
                (["of it", "of all", "Caller", "In"], callers(profile, &settings.own, path))
            }
            (Listing::Threads, _) => {
                (["CPU", "share", "Thread", "Process"], tasks(recent, Listing::Threads))
            }
            (Listing::Processes, _) => {
                (["CPU", "share", "Process", "Threads"], tasks(recent, Listing::Processes))
            }
        };
        let filter = settings.filter.to_lowercase();
        rows.retain(|row| {
            [&row.name, &row.place].iter().any(|text| text.to_lowercase().contains(&filter))
        });
        let by_share = |row: &Row, first: usize| {
            Reverse([row.shares[first], row.shares[1 - first]].map(f64::to_bits))
        };
        match settings.order {
            Order::First => rows.sort_by_key(|row| by_share(row, 0)),
            Order::Second => rows.sort_by_key(|row| by_share(row, 1)),
            Order::Name => rows.sort_by_cached_key(|row| row.name.to_lowercase()),
        }
        Self { headings: headings.map(String::from), rows }
    }

    pub fn plain(&self, most: usize) -> String {
        let [first, second, name, _] = &self.headings;
        let row = |Row { shares: [first, second], name, place, .. }: &Row| {
            format!("{first:6.1}% {second:6.1}%  {name}  {place}").trim_end().to_owned()
        };
        let heading = format!("{first:>7} {second:>7}  {name}");
        Vec::from_iter([heading].into_iter().chain(self.rows.iter().take(most).map(row))).join("\n")
    }
}

/// What has been sampled, and how much of it is whole.
pub fn heading(arguments: &TopArguments, recent: &Recent) -> [String; 2] {
    let sum = &recent.sum;
    let end = recent.end().and_then(|end| Timestamp::try_from(end).ok());
    let threads = sum.threads_for(sum.thread_samples()).filter(|_| sum.mode == Mode::Wall);
    let first = format!(
        "{}: {}{:.2} cores, {} in {:.1} s{}",
        title::subject(&arguments.targets, sum),
        threads.map(|count| format!("{count:.1} threads on ")).unwrap_or_default(),
        sum.cores().unwrap_or_default(),
        counted(sum.samples(), "sample"),
        sum.duration.as_secs_f64(),
        end.map(|end| TimeZone::system().to_datetime(end).strftime(" to %T").to_string())
            .unwrap_or_default()
    );
    let broken: u64 = culprits::by_file(sum).iter().map(|file| file.broken_samples).sum();
    let second = match sum.samples() {
        _ if recent.is_empty() => "Sampling…".into(),
        0 => "Nothing ran on a CPU. To see where it waits, add --wall.".into(),
        all if 100 * broken >= all && sum.can_be_repaired() && arguments.sampling.no_repair => {
            format!("{}. Totals lack the rest; leave out --no-repair.", tables::wholeness(sum))
        }
        _ => tables::wholeness(sum),
    };
    match tables::uncertainty(sum.samples()) {
        Some(doubt) => [first, format!("{}. {doubt}.", second.trim_end_matches('.'))],
        None => [first, second],
    }
}

fn function_key(names: &Names<'_>, frame: &Frame) -> Key {
    let file = frame.file.as_deref().map_or("", file_name);
    let place = frame.language.map_or(file, |language| language.label).into();
    Key::Function { name: names.function(frame), place, language: frame.language }
}

fn function_row(key: Key, shares: [f64; 2]) -> Option<Row> {
    let Key::Function { name, place, .. } = key.clone() else { return None };
    Some(Row { key, shares, name, place })
}

/// A wait's own time goes to its reason, whose callers then say where it is. The time of code
/// that is left out goes to its caller.
fn functions(profile: &Profile, settings: &TableChoice) -> Vec<Row> {
    let (names, all) = (Names::of(&[profile], false), profile.samples());
    let own = (settings.only == Only::Own).then(|| settings.own.apply(profile));
    let key = |id| {
        let frame = profile.frame(id);
        let is_shown = match (settings.only, frame.source_language()) {
            // A language's frames stand for native ones, so their time is not their native caller's.
            (Only::Native, Some(language)) => {
                let name = format!("[{}]", language.label);
                return Some(Key::Function {
                    name,
                    place: String::new(),
                    language: Some(language),
                });
            }
            (Only::All | Only::Native, _) => frame.role.owns_time(),
            (Only::Own, _) => own.as_ref().is_some_and(|own| own.is_own(id)),
            (Only::Language(wanted), language) => language == Some(wanted),
        };
        (is_shown || frame.role == Role::State).then(|| function_key(&names, frame))
    };
    let functions = tables::functions_by_id(profile, key).into_iter();
    functions
        .filter_map(|it| function_row(it.key, [percent(it.own, all), percent(it.total, all)]))
        .collect()
}

fn callers(profile: &Profile, own: &OwnRule, path: &[Key]) -> Vec<Row> {
    let (names, all) = (Names::of(&[profile], false), profile.samples());
    let Callers { total, rows } =
        callers::of(profile, own, path, |frame| function_key(&names, frame));
    let row = |(key, samples)| function_row(key, [percent(samples, total), percent(samples, all)]);
    rows.into_iter().filter_map(row).collect()
}

/// A row for each thread or each process. CPU is in percent of one core. Tasks have a row among the
/// threads, with a share of the tasks' time.
fn tasks(recent: &Recent, listing: Listing) -> Vec<Row> {
    let (sum, mut rows) = (&recent.sum, BTreeMap::<Key, (Row, BTreeSet<u32>)>::new());
    let of_threads = sum.thread_samples();
    let of_tasks = sum.samples() - of_threads;
    let all = recent.intervals.iter().flat_map(threads::all);
    for thread in all.filter(|it| !it.is_tasks || listing == Listing::Threads) {
        let key = if listing == Listing::Threads {
            Key::Thread(thread.tid)
        } else {
            Key::Process(thread.pid)
        };
        let new =
            Row { key: key.clone(), shares: [0.0; 2], name: String::new(), place: String::new() };
        let (row, tids) = rows.entry(key).or_insert((new, BTreeSet::new()));
        tids.insert(thread.tid);
        row.shares[0] += 100.0 * sum.threads_for(thread.running() as u64).unwrap_or_default();
        row.shares[1] +=
            percent(thread.weight(), if thread.is_tasks { of_tasks } else { of_threads });
        let process = format!("{} (pid {})", thread.process, thread.pid);
        (row.name, row.place) = match listing {
            Listing::Threads => (format!("{} (tid {})", thread.name, thread.tid), process),
            _ => (process, tids.len().to_string()),
        };
    }
    rows.into_values().map(|(row, _)| row).collect()
}
