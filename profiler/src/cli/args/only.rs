//! Which code the table of functions is about.

use std::str::FromStr;

use crate::profile::{Language, Profile, language};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Only {
    #[default]
    All,
    Own,
    Language(Language),
    Native,
}

impl Only {
    fn choices() -> impl Iterator<Item = Self> {
        let languages = language::ALL.iter().copied().map(Self::Language);
        [Self::All, Self::Own].into_iter().chain(languages).chain([Self::Native])
    }

    /// The value of `--only`.
    fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Own => "own",
            Self::Language(language) => language.stored_name,
            Self::Native => "native",
        }
    }

    /// The heading of the column of functions.
    pub fn heading(self) -> String {
        match self {
            Self::All => "Function".into(),
            Self::Own => "Own function".into(),
            Self::Language(language) => format!("{} function", language.label),
            Self::Native => "Native function".into(),
        }
    }

    /// The next choice that makes a difference to `profile`.
    pub fn next(self, profile: &Profile) -> Self {
        let is_useful = |choice: &Self| match *choice {
            Self::All | Self::Own => true,
            Self::Language(it) => profile.frames().any(|frame| frame.source_language() == Some(it)),
            Self::Native => profile.frames().any(|frame| frame.source_language().is_some()),
        };
        Self::choices().skip_while(|&it| it != self).skip(1).find(is_useful).unwrap_or_default()
    }
}

impl FromStr for Only {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::choices().find(|choice| choice.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            format!("give one of {}", Vec::from_iter(Self::choices().map(Self::name)).join(", "))
        })
    }
}
