//! An interactive SVG, drawn by inferno, in colours that say what each frame is.

mod diff;
mod functions;
mod looks;
mod package;
mod svg;
#[cfg(test)]
mod tests;
mod tree;

use std::io::{self, Write};

pub use self::diff::write_diff;
use self::functions::GraphFunction;
use self::looks::Appearance;
use self::svg::GraphHeading;
use self::tree::{Node, Tree};
use crate::format::style::{Style, legend};
use crate::profile::{Frame, Profile, Role};
use crate::query::{Names, culprits, tables};

pub fn write(profile: &Profile, names: &Names<'_>, title: &str, out: impl Write) -> io::Result<()> {
    let (table, functions) = functions::table([profile], names);
    let is_used = |style| match style {
        Style::Culprit => culprits::by_file(profile).iter().any(|file| file.broken_samples > 0),
        _ => functions.iter().any(|function| function.style == style),
    };
    let legend = legend().filter(|&(style, _)| is_used(style));
    let legend = Vec::from_iter(legend.map(|(style, meaning)| (style.color(""), meaning)));
    let heading =
        GraphHeading { title, subtitle: subtitle(profile), legend: &legend, mode: profile.mode };
    let of_box = |tree: &Tree<1>, node: &Node<1>| {
        let caller = node.caller.map(|caller| functions[tree.nodes[caller].label].frame);
        appearance(&functions[node.label], caller)
    };
    svg::draw(heading, table, of_box, out)
}

/// A culprit is red only where its callers are still missing.
fn appearance(function: &GraphFunction<'_>, caller: Option<&Frame>) -> Appearance {
    let is_break = |frame: &&&Frame| caller.is_some_and(|caller| culprits::is_break(caller, frame));
    let broken = function.culprits.values().find(is_break);
    let has_caller = caller.is_some_and(|caller| caller.role != Role::Marker);
    let culprit = broken.or(function.culprits.values().next().filter(|_| has_caller));
    let mut details = function.full_names();
    if let Some(blame) = culprit.and_then(|frame| frame.blame.as_ref()) {
        let effect = blame.effect.explanation(broken.is_some());
        details.extend([effect.into(), format!("Fix: {}", blame.fix)]);
    }
    let style = if broken.is_some() { Style::Culprit } else { function.style };
    Appearance { name: function.name.clone(), color: style.color(&function.name), details }
}

fn subtitle(profile: &Profile) -> String {
    let cores = profile.cores().map(|cores| format!("{cores:.2} cores, ")).unwrap_or_default();
    let lost = if profile.lost > 0 { format!(", {} lost", profile.lost) } else { String::new() };
    format!(
        "{cores}{}{lost}. {}",
        profile.mode.amount(profile.samples()),
        tables::wholeness(profile)
    )
}
