//! Repeated measurements.

use std::fmt;

pub const ROUNDS: usize = 3;

/// Repeated measurements, shown as their median and range, to the precision that is asked for.
#[derive(Default)]
pub struct Figures(Vec<f64>);

impl Figures {
    pub fn push(&mut self, value: f64) {
        self.0.insert(self.0.partition_point(|&other| other < value), value);
    }

    pub fn median(&self) -> f64 {
        self.0.get(self.0.len() / 2).copied().unwrap_or(f64::NAN)
    }
}

impl FromIterator<f64> for Figures {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut figures = Self::default();
        values.into_iter().for_each(|value| figures.push(value));
        figures
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(least), Some(most)) = (self.0.first(), self.0.last()) else { return Ok(()) };
        let digits = out.precision().unwrap_or(3);
        write!(out, "{:.digits$} ({least:.digits$}–{most:.digits$})", self.median())
    }
}

/// Measures [`ROUNDS`] times.
pub fn repeat(mut measure: impl FnMut() -> anyhow::Result<f64>) -> anyhow::Result<Figures> {
    (0..ROUNDS).map(|_| measure()).collect()
}
