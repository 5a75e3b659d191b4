//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::recent::Scope;
use super::table::{Key, Listing, Order, Row, TableChoice};

pub const HELP: &str =
    "Tab view  Enter callers  Esc back  o own  i idle  s sort  / filter  p pause  w save  q quit";
const PAGE_ROWS: isize = 10;

pub enum Request {
    Redraw,
    /// The next choice of code, which depends on the languages that have been sampled.
    OtherCode,
    Save,
    Suspend,
    Quit,
}

#[derive(Default)]
pub struct Controls {
    pub settings: TableChoice,
    /// None means the first row, whichever that is.
    pub selected: Option<Key>,
    /// The row that [`TableChoice::scope`] came from.
    pub scope_name: String,
    pub is_typing: bool,
    pub is_paused: bool,
}

impl Controls {
    pub fn selected_index(&self, rows: &[Row]) -> usize {
        rows.iter().position(|row| Some(&row.key) == self.selected.as_ref()).unwrap_or(0)
    }

    /// `rows` are those on the screen.
    pub fn press(&mut self, key: KeyEvent, rows: &[Row]) -> Request {
        let settings = &mut self.settings;
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Request::Quit,
            KeyCode::Char('z') if key.modifiers == KeyModifiers::CONTROL => {
                return Request::Suspend;
            }
            KeyCode::Char(_) if key.modifiers == KeyModifiers::CONTROL => {}
            KeyCode::Char(character) if self.is_typing => settings.filter.push(character),
            KeyCode::Backspace if self.is_typing => drop(settings.filter.pop()),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Char('q') => return Request::Quit,
            KeyCode::Char('o') => return Request::OtherCode,
            KeyCode::Char('i') => settings.hides_idle = !settings.hides_idle,
            KeyCode::Char('w') => return Request::Save,
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('p' | ' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('s') => {
                settings.order = match settings.order {
                    Order::First => Order::Second,
                    Order::Second => Order::Name,
                    Order::Name => Order::First,
                }
            }
            KeyCode::Tab => {
                let listing = match settings.listing {
                    Listing::Functions => Listing::Threads,
                    Listing::Threads => Listing::Processes,
                    Listing::Processes => Listing::Functions,
                };
                let TableChoice { order, only, own, hides_idle, .. } = std::mem::take(settings);
                *settings =
                    TableChoice { listing, order, only, own, hides_idle, ..TableChoice::default() };
                self.selected = None;
            }
            KeyCode::Enter | KeyCode::Right => {
                if let Some(row) = rows.get(self.selected_index(rows)) {
                    self.open(row);
                }
            }
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => self.go_back(),
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1, rows),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1, rows),
            KeyCode::PageUp => self.move_by(-PAGE_ROWS, rows),
            KeyCode::PageDown => self.move_by(PAGE_ROWS, rows),
            KeyCode::Home => self.selected = None,
            KeyCode::End => self.move_by(isize::MAX, rows),
            _ => {}
        }
        Request::Redraw
    }

    /// Shows a function's callers, or the functions of a thread or a process.
    fn open(&mut self, row: &Row) {
        match row.key {
            Key::Function { .. } => self.settings.callers_of.push(row.key.clone()),
            Key::Thread(tid) => self.settings.scope = Scope::Thread(tid),
            Key::Process(pid) => self.settings.scope = Scope::Process(pid),
        }
        if self.settings.listing != Listing::Functions {
            self.settings.listing = Listing::Functions;
            self.scope_name.clone_from(&row.name);
        }
        self.selected = None;
        self.settings.filter.clear();
    }

    fn go_back(&mut self) {
        let settings = &mut self.settings;
        if std::mem::take(&mut self.is_typing) || !settings.filter.is_empty() {
            settings.filter.clear();
        } else if let Some(function) = settings.callers_of.pop() {
            self.selected = Some(function);
        } else {
            (settings.listing, self.selected) = match std::mem::take(&mut settings.scope) {
                Scope::All => (Listing::Functions, None),
                Scope::Thread(tid) => (Listing::Threads, Some(Key::Thread(tid))),
                Scope::Process(pid) => (Listing::Processes, Some(Key::Process(pid))),
            };
        }
    }

    fn move_by(&mut self, step: isize, rows: &[Row]) {
        let index =
            self.selected_index(rows).saturating_add_signed(step).min(rows.len().saturating_sub(1));
        self.selected = rows.get(index).map(|row| row.key.clone());
    }
}
