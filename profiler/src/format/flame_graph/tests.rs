//! The boxes, colours and legend of the SVG, as an XML parser reads them.

use std::collections::BTreeMap;

use roxmltree::{Document, Node, ParsingOptions};

use super::{write, write_diff};
use crate::format::folded;
use crate::profile::{Profile, golden};
use crate::query::Names;
use crate::query::comparison::{Basis, Comparison};

const RED: &str = "rgb(255,70,70)";

struct Drawing {
    /// The colour of each box, by its tooltip.
    boxes: BTreeMap<String, String>,
    legend: Vec<String>,
}

impl Drawing {
    fn of(profile: &Profile) -> Self {
        let mut svg = Vec::new();
        write(profile, &Names::of(&[profile], false), "<title>", &mut svg).unwrap();
        Self::parse(&svg)
    }

    fn parse(svg: &[u8]) -> Self {
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let svg = Document::parse_with_options(str::from_utf8(svg).unwrap(), options).unwrap();
        let parts = |id| {
            let group = svg.descendants().find(|node| node.attribute("id") == Some(id));
            group.unwrap().children().filter(Node::is_element)
        };
        let boxes = parts("frames").map(|group| {
            let child = |tag| group.children().find(|node| node.has_tag_name(tag)).unwrap();
            (child("title").text().unwrap().into(), child("rect").attribute("fill").unwrap().into())
        });
        let legend = parts("legend").filter_map(|node| node.text().map(String::from));
        Self { boxes: boxes.collect(), legend: legend.collect() }
    }

    /// The rest of the tooltip, and the colour, of the box whose tooltip starts so.
    #[track_caller]
    fn find(&self, start: &str) -> (&str, &str) {
        let mut boxes = self.boxes.iter();
        let found =
            boxes.find_map(|(tooltip, color)| Some((tooltip.strip_prefix(start)?, &**color)));
        found.unwrap_or_else(|| panic!("no {start} in {:#?}", self.boxes))
    }
}

#[test]
fn a_culprit_is_red_only_where_its_callers_are_missing() {
    let drawing = Drawing::of(&golden::profile("shop"));
    let (broken, color) = drawing.find("bridge (8 samples, 8.00%");
    assert!(color == RED && broken.contains("all its callers are missing"), "{broken}");
    let (repaired, color) = drawing.find("bridge (12 samples, 12.00%");
    assert!(color != RED && repaired.contains("its caller was recovered"), "{repaired}");
    assert!(!drawing.boxes.keys().any(|tooltip| tooltip.starts_with("evaluate")));
}

#[test]
fn the_legend_has_only_the_colors_that_are_drawn() {
    let shop =
        ["Python", "native", "inlined", "kernel", "waiting", "frames missing", "broke the stack"];
    assert_eq!(Drawing::of(&golden::profile("shop")).legend, shop);
    let runtimes = ["native", "inlined", "JIT", "frames missing"];
    assert_eq!(Drawing::of(&golden::profile("runtimes")).legend, runtimes);
}

#[test]
fn names_are_shortened_and_the_tooltip_has_the_rest() {
    let drawing = Drawing::of(&golden::profile("runtimes"));
    assert!(drawing.find("Cart.sum (com.shop) (2 samples").0.contains("com.shop.Cart.sum"));
    assert!(drawing.find("handle (app.js) (4 samples").0.contains("handle in /srv/app.js"));
    assert!(drawing.find("sort (2 samples").0.contains("sort<long>"));
}

#[test]
fn markup_in_a_name_stays_text() {
    let drawing = Drawing::of(&folded::read("app;</svg><script>&\"' 3").unwrap());
    assert_eq!(drawing.find("</svg><script>&\"'").0, " (3 samples, 100.00%)");
}

#[test]
fn a_difference_has_the_later_widths_and_the_colors_of_change() {
    let [before, after] =
        ["a;b 10\na;c 30", "a;b 60\na;c 20"].map(|text| folded::read(text).unwrap());
    let mut svg = Vec::new();
    let (profiles, names) = ([&before, &after], Names::default());
    let comparison = Comparison::new(profiles, Basis::Share, &names).unwrap();
    write_diff(profiles, &comparison, &names, "", &mut svg).unwrap();
    let drawing = Drawing::parse(&svg);
    assert_eq!(
        drawing.find("b (60 samples"),
        (", 75.00%;\n25.0% before, +50.0 points)", "rgb(255,90,80)")
    );
    assert_eq!(drawing.find("c (20 samples").1, "rgb(90,140,255)");
    assert_eq!(drawing.find("a (80 samples").1, "rgb(212,212,212)");
}

#[test]
fn a_difference_in_time_colours_only_what_has_changed_by_more_than_chance() {
    let [before, after] =
        ["a;b 1000\na;c 1000\na;d 100", "a;b 1500\na;c 1000\na;d 120"].map(|text| {
            let mut profile = folded::read(text).unwrap();
            profile.frequency_hz = 1000;
            profile
        });
    let (profiles, names, mut svg) = ([&before, &after], Names::default(), Vec::new());
    let comparison = Comparison::new(profiles, Basis::Time, &names).unwrap();
    write_diff(profiles, &comparison, &names, "", &mut svg).unwrap();
    let (drawing, grey) = (Drawing::parse(&svg), "rgb(212,212,212)");
    let [b, c, d] = ["b (", "c (", "d ("].map(|name| drawing.find(name));
    assert!(b.0.ends_with("1.000 s before, +50.0%)") && b.1 != grey, "{b:?}");
    assert!(c.0.ends_with("+0.0%)") && c.1 == grey, "{c:?}");
    assert!(d.0.ends_with("+20.0%, within sampling noise)") && d.1 == grey, "{d:?}");
}
