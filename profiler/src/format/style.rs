//! The colours of frames, of states and of changes, for every output that has colours.

use inferno::flamegraph::color::Color;

use crate::profile::language::{self, Palette};
use crate::profile::{Frame, Language, RARE_FUNCTIONS, Reason, Role, State};

const SAME: Color = Color { r: 212, g: 212, b: 212 };
const MORE: Color = Color { r: 255, g: 90, b: 80 };
const LESS: Color = Color { r: 90, g: 140, b: 255 };

/// How a comparison colours a box by the change in its share.
pub struct ChangeScale {
    pub same: Color,
    pub more: Color,
    pub less: Color,
    /// The least change that has a colour, in percentage points.
    pub smallest: f64,
    /// The least change that has the strongest colour.
    pub large: f64,
}

pub const CHANGE_SCALE: ChangeScale =
    ChangeScale { same: SAME, more: MORE, less: LESS, smallest: 0.5, large: 25.0 };
pub const CHANGE_LEGEND: [(Color, &str); 3] = [
    (MORE, "a larger share, with what it calls"),
    (LESS, "a smaller share"),
    (SAME, "about the same"),
];
pub const TIME_CHANGE_LEGEND: [(Color, &str); 3] =
    [(MORE, "more time, with what it calls"), (LESS, "less time"), (SAME, "about the same")];
pub const BYTES_CHANGE_LEGEND: [(Color, &str); 3] =
    [(MORE, "more bytes, with what it calls"), (LESS, "fewer bytes"), (SAME, "about the same")];

impl ChangeScale {
    /// `change` is in percentage points.
    pub fn color(&self, change: f64) -> Color {
        let (from, to) = (self.same, if change > 0.0 { self.more } else { self.less });
        // The root makes small changes visible.
        let strength = match change.abs() {
            size if size < self.smallest => 0.0,
            size => (size / self.large).sqrt().min(1.0),
        };
        let mix = |from: u8, to: u8| {
            (f64::from(from) + (f64::from(to) - f64::from(from)) * strength) as u8
        };
        Color { r: mix(from.r, to.r), g: mix(from.g, to.g), b: mix(from.b, to.b) }
    }
}

/// Where frames share a label, the later style wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Style {
    Process,
    Native,
    Inlined,
    Jit,
    /// A language that has a palette of its own.
    Language(Language),
    Kernel,
    Waiting,
    Marker,
    Culprit,
}

/// The styles that a legend explains, each with its meaning.
pub fn legend() -> impl Iterator<Item = (Style, &'static str)> {
    let languages = language::ALL.iter().filter(|language| language.palette.is_some());
    languages.map(|&language| (Style::Language(language), language.label)).chain([
        (Style::Native, "native"),
        (Style::Inlined, "inlined"),
        (Style::Jit, "JIT"),
        (Style::Kernel, "kernel"),
        (Style::Waiting, "waiting"),
        (Style::Marker, "frames missing"),
        (Style::Culprit, "broke the stack"),
    ])
}

impl Style {
    pub fn of(frame: &Frame) -> Self {
        match frame.role {
            _ if *frame.name == *RARE_FUNCTIONS => Self::Marker,
            _ if frame.is_inlined => Self::Inlined,
            Role::Process | Role::Thread => Self::Process,
            Role::Native | Role::Hidden => Self::Native,
            Role::Jit | Role::Managed => {
                frame.language.filter(|it| it.palette.is_some()).map_or(Self::Jit, Self::Language)
            }
            Role::Kernel => Self::Kernel,
            Role::State => Self::Waiting,
            Role::Marker => Self::Marker,
        }
    }

    /// A shade that depends on the label alone tells neighbours apart, and is the same on every run.
    pub fn color(self, label: &str) -> Color {
        let Palette { base: [r, g, b], shades } = self.palette();
        let shade = (crc32fast::hash(label.as_bytes()) % shades) as u8;
        Color { r, g: g + shade, b: b + shade }
    }

    fn palette(self) -> Palette {
        let (base, shades) = match self {
            Self::Language(language) => return language.palette.unwrap_or(Self::Jit.palette()),
            Self::Process => ([222, 214, 196], 1),
            Self::Native => ([245, 178, 84], 36),
            Self::Inlined => ([250, 222, 150], 18),
            Self::Jit => ([128, 200, 128], 30),
            Self::Kernel => ([120, 170, 225], 30),
            Self::Waiting => ([130, 215, 210], 1),
            Self::Marker => ([168, 168, 176], 1),
            Self::Culprit => ([255, 70, 70], 1),
        };
        Palette { base, shades }
    }
}

pub fn rgb(Color { r, g, b }: Color) -> [u8; 3] {
    [r, g, b]
}

/// The colour of a thread's lane while it is in that state.
pub fn state_color(state: State) -> [u8; 3] {
    match state {
        State::Running => [244, 172, 74],
        State::Waiting(Reason::Cpu) => [217, 83, 79],
        State::Waiting(Reason::Lock) => [142, 124, 195],
        State::Waiting(Reason::Condition) => [196, 186, 226],
        State::Waiting(Reason::Channel) => [96, 110, 200],
        State::Waiting(Reason::Gil) => [208, 112, 184],
        State::Waiting(Reason::Sleep) => [169, 188, 207],
        State::Waiting(Reason::Network) => [74, 159, 224],
        State::Waiting(Reason::Pipe) => [79, 189, 181],
        State::Waiting(Reason::Disk) => [169, 116, 74],
        State::Waiting(Reason::Poll) => [165, 211, 192],
        State::Waiting(Reason::Child) => [155, 184, 79],
        State::Waiting(Reason::Stopped) => [107, 114, 128],
        State::Waiting(Reason::Await | Reason::Other) | State::Unknown | State::OtherMeasure => {
            [185, 185, 192]
        }
    }
}
