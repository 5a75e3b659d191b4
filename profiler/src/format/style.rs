//! The colour of each kind of frame.

use inferno::flamegraph::color::Color;

use crate::profile::language::{self, Palette};
use crate::profile::{Frame, Language, Role};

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
