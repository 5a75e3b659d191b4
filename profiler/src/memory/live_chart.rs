//! The live bytes over a recording, in a bounded number of points.

use std::time::Duration;

const MAX_POINTS: usize = 1000;

/// Milliseconds since the start, each with the bytes that were live then.
#[derive(Default)]
pub struct LiveChart(pub Vec<[u64; 2]>);

impl LiveChart {
    pub fn add(&mut self, elapsed: Duration, bytes: u64) {
        let time = elapsed.as_millis() as u64;
        // The last point moves on until it is a step from the one before.
        if let [.., [before, _], [last, _]] = self.0[..]
            && last - before < time / (MAX_POINTS as u64 / 2)
        {
            self.0.pop();
        }
        if self.0.len() >= MAX_POINTS {
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
        self.0.push([time, bytes]);
    }

    pub fn peak_of_last(&self, span: Duration) -> u64 {
        let end = self.0.last().map_or(0, |&[time, _]| time);
        let recent = self.0.iter().filter(|&&[time, _]| time + span.as_millis() as u64 >= end);
        recent.map(|&[_, bytes]| bytes).max().unwrap_or(0)
    }
}
