//! `fp-profile top`: samples interval by interval, into a live table or plain ones.

mod keys;
mod recent;
mod screen;
mod table;

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use self::recent::Recent;
use self::screen::Screen;
use self::table::{TableChoice, TopTable};
use super::args::TopArguments;
use super::session::{Ending, StopSignals, if_some};
use super::status::Status;
use super::style::{note, say};
use super::targets;
use crate::host::limits;
use crate::pipeline::{Pipeline, Polling, Recording, RepairPolicy, SamplingSpec};
use crate::profile::Extent;
use crate::target::{Target, set_memory_budget};

/// A live table sums this much, as one second has too few samples to keep its rows still.
const LIVE_SPAN: Duration = Duration::from_secs(10);

/// The windows that are still being analyzed, the oldest first.
type ClosedWindows = VecDeque<JoinHandle<Result<Recording>>>;

pub async fn run(arguments: &TopArguments) -> Result<Status> {
    targets::check_host(arguments.sampling.frequency)?;
    limits::raise();
    set_memory_budget(u64::MAX);
    let target = targets::open(&arguments.targets)?;
    let left_out = target.selection().left_out();
    let mut signals = StopSignals::catch()?;
    let spec = SamplingSpec {
        keeps_log: true,
        polling: Polling::Fast,
        ..arguments.sampling.spec(RepairPolicy::IfAvailable)
    };
    let mut pipeline = Pipeline::start(target, spec)?;
    let logs_to_screen = arguments.verbose && io::stderr().is_terminal();
    let is_live = io::stdout().is_terminal() && io::stdin().is_terminal() && !logs_to_screen;
    let mut recent = Recent::new(if is_live { LIVE_SPAN } else { Duration::ZERO });
    if let Some((note, count)) = left_out {
        recent.notes.add(note, Extent { count, ..Extent::default() });
    }

    let screen = is_live.then(|| Screen::open(arguments)).transpose()?;
    let mut closed = ClosedWindows::new();
    let ending =
        sample(arguments, &mut pipeline, &mut recent, &mut closed, screen, &mut signals).await?;
    let rest = pipeline.stop()?.finish()?.wait()?;
    while let Some(window) = closed.pop_front() {
        recent.add(window.await??);
        if !is_live {
            print(arguments, &recent)?;
        }
    }
    // The last part of an interval is too short for a table of its own, unless there is no other.
    if is_live || recent.is_empty() || 2 * rest.profile.duration >= arguments.interval {
        recent.add(rest);
        print(arguments, &recent)?;
    }
    let notes = [recent.note_texts(), arguments.own.rule().notes(&[&recent.sum])].concat();
    notes.iter().map(|it| note(it)).for_each(say);
    if ending == Ending::TargetExited {
        say("The target has exited.");
    }
    Ok(Status::Done)
}

/// The terminal is restored as `screen` is dropped, however this returns.
async fn sample(
    arguments: &TopArguments,
    pipeline: &mut Pipeline,
    recent: &mut Recent,
    closed: &mut ClosedWindows,
    mut screen: Option<Screen<'_>>,
    signals: &mut StopSignals,
) -> Result<Ending> {
    let started = pipeline.started();
    let deadline = arguments.duration.map(|duration| started + duration);
    let (mut due, mut has_changed) = (started + arguments.interval, true);
    // SIGQUIT would end us with the terminal still taken over.
    let mut quit = signal(SignalKind::quit())?;
    loop {
        if let Some(screen) = screen.as_mut().filter(|_| std::mem::take(&mut has_changed)) {
            screen.draw(recent)?;
        }
        tokio::select! {
            advanced = pipeline.advance(|_| false) => advanced?,
            () = sleep_until(due), if deadline.is_none_or(|deadline| due < deadline) => {
                due = (due + arguments.interval).max(Instant::now() + arguments.interval / 2);
                let pending = pipeline.close_window()?;
                // Naming a new program's frames can take seconds, and sampling has to go on.
                closed.push_back(spawn_blocking(|| pending.wait()));
            }
            recording = if_some(closed.front_mut()) => {
                closed.pop_front();
                if !screen.as_ref().is_some_and(Screen::is_paused) {
                    recent.add(recording??);
                    has_changed = true;
                }
                if screen.is_none() && !print(arguments, recent)? {
                    return Ok(Ending::Terminated);
                }
            }
            goes_on = if_some(screen.as_mut().map(|screen| screen.handle_input(recent))) => match goes_on {
                true => has_changed = true,
                false => return Ok(Ending::Interrupted),
            },
            () = if_some(deadline.map(sleep_until)) => return Ok(Ending::TimeIsUp),
            ending = signals.next() => return Ok(ending),
            _ = quit.recv() => return Ok(Ending::Terminated),
        }
        if matches!(pipeline.target(), Target::Selected(selection) if selection.is_gone()) {
            return Ok(Ending::TargetExited);
        }
    }
}

/// Prints a plain table. Returns whether anybody still reads stdout.
fn print(arguments: &TopArguments, recent: &Recent) -> Result<bool> {
    let table = TopTable::of(recent, &TableChoice::of(arguments));
    let text = format!(
        "{}\n{}\n\n",
        table::heading(arguments, recent).join("\n"),
        table.plain(arguments.top)
    );
    match io::stdout().write_all(text.as_bytes()) {
        // A terminal that has been closed gives an I/O error.
        Err(error)
            if error.kind() == io::ErrorKind::BrokenPipe
                || error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) =>
        {
            Ok(false)
        }
        written => Ok(written.map(|()| true)?),
    }
}
