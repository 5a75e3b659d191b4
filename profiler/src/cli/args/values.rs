//! Reads the values of options. Each refusal shows what would be right.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::cli::output::{Format, ProfileOutput};

/// The kernel's clock event fires at most every 10 µs.
const MAX_FREQUENCY_HZ: u32 = 100_000;
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

pub fn pid(text: &str) -> Result<u32, &'static str> {
    let pid = text.trim().parse().ok().filter(|&pid: &i32| pid > 0);
    pid.map(i32::cast_unsigned)
        .ok_or("give a process id such as 1234, or several as in `pgrep -d, NAME`")
}

pub fn process_name(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.into()).ok_or("give a name such as postgres")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    (duration.filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION))
        .ok_or("give a time above zero and up to a year, such as 30, 30s, 1.5s or 2m")
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    (duration(text).ok().filter(|interval| *interval >= MIN_INTERVAL))
        .ok_or("give a time of at least 0.1s, such as 2s")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080")
}

pub fn frequency(text: &str) -> Result<u32, String> {
    (text.parse().ok().filter(|hertz| (1..=MAX_FREQUENCY_HZ).contains(hertz)))
        .ok_or(format!("give a whole number of Hz from 1 to {MAX_FREQUENCY_HZ}, such as 99"))
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a percentage from 0 to 100")
}

pub fn growth(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    (number.filter(|number: &f64| number.is_finite() && *number >= 0.0))
        .ok_or("give a percentage of 0 or more, such as 10")
}

pub fn slowdown(text: &str) -> Result<u32, &'static str> {
    (text.strip_suffix('%').unwrap_or(text).parse().ok().filter(|&percent| percent > 0))
        .ok_or("give a whole percentage above zero, such as 100 for half the speed")
}

pub fn rows(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&rows| rows > 0).ok_or("give a number of rows above zero, such as 20")
}

pub fn profile_output(path: PathBuf) -> Result<ProfileOutput, &'static str> {
    output(path)
        .ok_or("the name must end in .svg, .html, .folded, .pb.gz, .firefox.json, .firefox.json.gz or .speedscope.json, or be - for folded stacks on stdout")
}

pub fn difference_output(path: PathBuf) -> Result<ProfileOutput, &'static str> {
    (output(path).filter(|output| matches!(output.format, Format::FlameGraph | Format::Folded)))
        .ok_or("the name must end in .svg or .folded, or be - for folded stacks on stdout")
}

fn output(path: PathBuf) -> Option<ProfileOutput> {
    let name = path.to_string_lossy().to_ascii_lowercase();
    let endings = [
        (".svg", Format::FlameGraph),
        (".folded", Format::Folded),
        (".pb.gz", Format::Pprof),
        (".html", Format::Page),
        (".firefox.json", Format::Firefox),
        (".firefox.json.gz", Format::FirefoxGzip),
        (".speedscope.json", Format::Speedscope),
    ];
    let by_ending = endings.into_iter().find(|(ending, _)| name.ends_with(ending));
    let format = if name == "-" { Format::Folded } else { by_ending?.1 };
    Some(ProfileOutput { path, format })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, milliseconds) in
            [("30", 30_000), ("30s", 30_000), ("1.5s", 1500), ("2m", 120_000), ("0.5", 500)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)));
        }
        for text in ["0", "0s", "-1", "nan", "inf", "soon", "", "1e12"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
