//! The live table, and the terminal that it has taken over.

use std::path::PathBuf;
use std::{io, thread};

use anyhow::{Result, ensure};
use jiff::ZonedDateTime;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, TableState};
use ratatui::{DefaultTerminal, Frame};
use rustix::process;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::keys::{Controls, HELP, Request};
use super::recent::{Recent, Scope};
use super::table::{self, Key, Listing, Order, Row, TableChoice, TopTable};
use crate::cli::args::TopArguments;
use crate::cli::output::OutputFile;
use crate::cli::title;
use crate::format::flame_graph;
use crate::query::Names;

const SHARE_WIDTH: u16 = 8;

pub struct Screen<'a> {
    arguments: &'a TopArguments,
    terminal: DefaultTerminal,
    events: mpsc::UnboundedReceiver<Event>,
    /// SIGTSTP
    stops: Signal,
    controls: Controls,
    /// The rows as they were last drawn.
    rows: Vec<Row>,
    scrolling: TableState,
    /// A message that replaces the help until the next key.
    message: Option<String>,
}

impl<'a> Screen<'a> {
    /// ratatui also restores the terminal on a panic.
    pub fn open(arguments: &'a TopArguments) -> io::Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let screen = Self {
            arguments,
            stops: signal(SignalKind::from_raw(process::Signal::TSTP.as_raw()))?,
            terminal: ratatui::try_init()?,
            events,
            controls: Controls { settings: TableChoice::of(arguments), ..Controls::default() },
            rows: Vec::new(),
            scrolling: TableState::new(),
            message: None,
        };
        let read = move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {};
        thread::Builder::new().name("keys".into()).spawn(read)?;
        Ok(screen)
    }

    pub fn is_paused(&self) -> bool {
        self.controls.is_paused
    }

    /// Returns false once the user has quit, or the terminal is gone.
    pub async fn handle_input(&mut self, recent: &Recent) -> bool {
        let event = tokio::select! {
            event = self.events.recv() => event,
            _ = self.stops.recv() => return self.suspend().is_ok(),
        };
        let Some(event) = event else { return false };
        let Some(key) = event.as_key_event().filter(|key| key.kind != KeyEventKind::Release) else {
            return true;
        };
        self.message = match self.controls.press(key, &self.rows) {
            Request::Quit => return false,
            Request::Suspend => return self.suspend().is_ok(),
            Request::Save => Some(self.save(recent).unwrap_or_else(|error| format!("{error:#}"))),
            Request::OtherCode => {
                let settings = &mut self.controls.settings;
                settings.only = settings.only.next(&recent.sum);
                None
            }
            Request::Redraw => None,
        };
        true
    }

    /// Gives the terminal back to the shell until we are continued.
    fn suspend(&mut self) -> io::Result<()> {
        ratatui::try_restore()?;
        self.terminal.show_cursor()?;
        process::kill_process(process::getpid(), process::Signal::STOP)?;
        self.terminal = ratatui::try_init()?;
        Ok(())
    }

    pub fn draw(&mut self, recent: &Recent) -> io::Result<()> {
        let table = TopTable::of(recent, &self.controls.settings);
        let [first, second] = table::heading(self.arguments, recent);
        let color = match recent.sum.percent_whole() {
            _ if recent.sum.samples() == 0 => Color::Reset,
            95.0.. => Color::Green,
            50.0.. => Color::Yellow,
            _ => Color::Red,
        };
        let above = [first.bold().into(), second.fg(color).into(), self.tabs()];
        let unmatched = self.controls.settings.own.notes(&[&recent.sum]).pop();
        let note = unmatched.filter(|_| !recent.is_empty()).or_else(|| recent.note_texts().pop());
        let note = note.map(|note| Line::from(format!("note: {note}")).yellow());
        let below = Vec::from_iter(note.into_iter().chain([self.footer()]));
        self.scrolling.select(Some(self.controls.selected_index(&table.rows)));
        let (order, scrolling) = (self.controls.settings.order, &mut self.scrolling);
        self.terminal.draw(|frame| render(frame, &above, &below, &table, order, scrolling))?;
        self.rows = table.rows;
        Ok(())
    }

    fn tabs(&self) -> Line<'static> {
        let settings = &self.controls.settings;
        let tabs = [
            (Listing::Functions, " Functions "),
            (Listing::Threads, " Threads "),
            (Listing::Processes, " Processes "),
        ];
        let mut line = Line::from_iter(tabs.map(|(listing, name)| {
            if listing == settings.listing { name.reversed() } else { name.dim() }
        }));
        let path = settings.callers_of.iter().filter_map(|key| match key {
            Key::Function { name, .. } => Some(name.as_str()),
            _ => None,
        });
        let remarks = [
            (self.controls.is_paused, "paused".into()),
            (settings.hides_idle && settings.listing == Listing::Functions, "no idle waits".into()),
            (settings.scope != Scope::All, format!("in {}", self.controls.scope_name)),
            (!settings.filter.is_empty(), format!("matching \"{}\"", settings.filter)),
            (
                !settings.callers_of.is_empty(),
                format!("callers of {}", Vec::from_iter(path).join(" ← ")),
            ),
        ];
        line.extend(
            remarks
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, text)| format!("  {text}").cyan()),
        );
        line
    }

    fn footer(&self) -> Line<'static> {
        match &self.message {
            _ if self.controls.is_typing => {
                format!("Filter: {}▏ Enter keeps it, Esc clears it", self.controls.settings.filter)
                    .into()
            }
            Some(message) => message.clone().bold().into(),
            None => HELP.dim().into(),
        }
    }

    /// Writes a flame graph of what the table sums.
    fn save(&self, recent: &Recent) -> Result<String> {
        let profile = recent.sum_of(self.controls.settings.scope);
        ensure!(profile.samples() > 0, "There are no samples to save yet.");
        let path = PathBuf::from(
            ZonedDateTime::now().strftime("flamegraph-%Y%m%d-%H%M%S.svg").to_string(),
        );
        let (destination, title) =
            (OutputFile::check(&path)?, title::of_targets(&self.arguments.targets, &profile));
        destination.write(|out| {
            flame_graph::write(&profile, &Names::of(&[&profile], false), &title, out)
        })?;
        Ok(format!("Wrote {}", destination.shown))
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        // Both only fail if the terminal is gone.
        let _ = (ratatui::try_restore(), self.terminal.show_cursor());
    }
}

fn render(
    frame: &mut Frame<'_>,
    above: &[Line<'_>],
    below: &[Line<'_>],
    table: &TopTable,
    order: Order,
    scrolling: &mut TableState,
) {
    let heights = [
        Constraint::Length(above.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(below.len() as u16),
    ];
    let [top, middle, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(widgets::Paragraph::new(above.to_vec()), top);
    frame.render_widget(widgets::Paragraph::new(below.to_vec()), bottom);

    let [first, second, name, place] = &table.headings;
    let marked = |text: &str, column| {
        Line::from(format!("{text}{}", if column == order { "▾" } else { "" }))
    };
    let headings = [
        marked(first, Order::First).right_aligned(),
        marked(second, Order::Second).right_aligned(),
        marked(name, Order::Name),
        place.as_str().into(),
    ];
    let rows = table.rows.iter().map(|Row { key, shares, name, place }| {
        let [first, second] =
            shares.map(|share| Line::from(format!("{share:.1}%")).right_aligned());
        let has_palette =
            matches!(key, Key::Function { language: Some(it), .. } if it.palette.is_some());
        let name = if has_palette { name.as_str().magenta() } else { name.as_str().into() };
        widgets::Row::new([first, second, name.into(), place.as_str().dim().into()])
    });
    let widths = [
        Constraint::Length(SHARE_WIDTH),
        Constraint::Length(SHARE_WIDTH),
        Constraint::Fill(if table.headings[2] == "Thread" { 1 } else { 3 }),
        Constraint::Fill(1),
    ];
    let table = widgets::Table::new(rows, widths).header(widgets::Row::new(headings).bold());
    frame.render_stateful_widget(
        table.column_spacing(2).row_highlight_style(Style::new().reversed()),
        middle,
        scrolling,
    );
}
