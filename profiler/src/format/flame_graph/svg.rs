//! Has inferno draw the page, with its script and its rows, and fills the rows with boxes.
//!
//! inferno has one colour for each name, shows the name as the tooltip, and takes longer over the
//! boxes than the whole recording does. So it is given one stack, which is as deep as the deepest.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use num_format::{Buffer, Locale};
use quick_xml::escape::partial_escape;

use super::tree::{Node, Tree};
use crate::format::folded::Table;
use crate::format::style::Style;

const LEGEND_HEIGHT: usize = 24;
/// How many characters fit across the graph, until its script has measured the window.
const CHARACTERS_ACROSS: f64 = 169.0;
/// Before a box's name, as a share of the graph's width.
const TEXT_MARGIN: f64 = 0.0025;
const BOX_START: &str = "<g><title>";
/// How inferno's script gets a box's name from its tooltip, and the same for only the first line.
const NAME_IN_SCRIPT: (&str, &str) =
    (r#""title").textContent.replace("#, r#""title").textContent.split("\n")[0].replace("#);

pub struct Page<'a> {
    pub title: &'a str,
    pub subtitle: String,
    pub legend: &'a [(Color, &'a str)],
}

pub struct Appearance {
    pub name: String,
    pub color: Color,
    /// The lines of the tooltip after the first.
    pub details: Vec<String>,
}

pub fn draw<const N: usize>(
    page: Page<'_>,
    table: Table<N>,
    appearance: impl Fn(&Tree<N>, &Node<N>) -> Appearance,
    mut out: impl Write,
) -> io::Result<()> {
    let mut options = Options::default();
    options.title = page.title.into();
    options.deterministic = true;
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    let tree = Tree::of(table, options.min_width / 100.0)?;
    let left_out =
        tree.raised_minimum.map(|least| format!(". Boxes under {least} samples are left out"));
    options.subtitle = Some(page.subtitle + &left_out.unwrap_or_default());
    let (all, mut svg) = (tree.samples[N - 1], Vec::new());
    let depth = tree.nodes.iter().map(|node| node.depth).max().unwrap_or(0);
    let deepest = format!("{}_ {all}", "_;".repeat(depth));
    flamegraph::from_lines(&mut options, [deepest.as_str()], &mut svg)?;

    let unexpected = || io::Error::other("inferno's SVG has an unexpected form");
    let svg = String::from_utf8_lossy(&svg);
    let (head, body, foot) = with_legend(&svg, page.legend).ok_or_else(unexpected)?;
    let mut boxes = body.split(BOX_START);
    let script = boxes.next().filter(|it| it.contains(NAME_IN_SCRIPT.0)).ok_or_else(unexpected)?;
    let top = |text: &str| text.split_once(" y=\"")?.1.split_once('"')?.0.parse::<usize>().ok();
    let tops = boxes.map(top).collect::<Option<Vec<_>>>().filter(|it| it.len() == depth + 2);
    let mut tops = tops.ok_or_else(unexpected)?;
    // The root's row, at the bottom, is last.
    tops.sort_unstable();

    write!(out, "{head}{}", script.replace(NAME_IN_SCRIPT.0, NAME_IN_SCRIPT.1))?;
    let mut canvas = Canvas { all, box_height: options.frame_height - 1, text: String::new() };
    let root = Appearance { name: "all".into(), color: Style::Process.color(""), details: vec![] };
    out.write_all(canvas.draw(0, all, tops[depth + 1], &root).as_bytes())?;
    for node in &tree.nodes {
        let (top, look) = (tops[depth - node.depth], appearance(&tree, node));
        out.write_all(canvas.draw(node.start, node.samples[N - 1], top, &look).as_bytes())?;
    }
    write!(out, "</svg>{foot}")
}

/// Writes boxes as inferno's script expects them, without `format!`, which takes three times as long.
struct Canvas {
    all: u64,
    box_height: usize,
    text: String,
}

impl Canvas {
    fn draw(&mut self, start: u64, samples: u64, top: usize, look: &Appearance) -> &str {
        let (Appearance { name, color, details }, mut count) = (look, Buffer::new());
        let [left, width] = [start, samples].map(|it| it as f64 / self.all as f64);
        let height = self.box_height as u64;
        count.write_formatted(&samples, &Locale::en);
        self.text.clear();
        self.add(BOX_START).add(&partial_escape(name)).add(" (").add(&count).add(" samples, ");
        self.percent(width, 2).add(")");
        details.iter().for_each(|line| _ = self.add("\n").add(&partial_escape(line)));
        self.add("</title><rect x=\"").percent(left, 4).add("\" y=\"").number(top as u64);
        self.add("\" width=\"").percent(width, 4).add("\" height=\"").number(height);
        self.add("\" fill=\"rgb(").number(color.r.into()).add(",").number(color.g.into());
        self.add(",").number(color.b.into()).add(")\" fg:x=\"").number(start);
        self.add("\" fg:w=\"").number(samples).add("\"/><text x=\"").percent(left + TEXT_MARGIN, 4);
        self.add("\" y=\"").number(top as u64 + height / 2 + 3).add(".5\">");
        match (width * CHARACTERS_ACROSS) as usize {
            ..3 => self,
            room if name.chars().count() < room => self.add(&partial_escape(name)),
            room => {
                self.add(&partial_escape(String::from_iter(name.chars().take(room - 2)))).add("..")
            }
        }
        .add("</text></g>")
        .text
        .as_str()
    }

    fn add(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.add(itoa::Buffer::new().format(number))
    }

    fn percent(&mut self, share: f64, decimals: u32) -> &mut Self {
        let scale = 10_u64.pow(decimals);
        let scaled = (share * 100.0 * scale as f64).round() as u64;
        // The leading 1 keeps the zeros.
        let fraction = &mut itoa::Buffer::new();
        self.number(scaled / scale)
            .add(".")
            .add(&fraction.format(scale + scaled % scale)[1..])
            .add("%")
    }
}

/// inferno has no legend, so the picture grows by a strip at its foot.
fn with_legend<'a>(svg: &'a str, entries: &[(Color, &str)]) -> Option<(String, &'a str, String)> {
    let (head, body) = svg.split_at(svg.find("<defs")?);
    let height: usize = head.split_once(" height=\"")?.1.split_once('"')?.0.parse().ok()?;
    let head = head.replace(&format!("{height}\""), &format!("{}\"", height + LEGEND_HEIGHT));
    let mut legend = format!(
        r#"<g id="legend"><rect y="{height}" width="100%" height="{LEGEND_HEIGHT}" fill="rgb(250,250,248)"/>"#
    );
    let mut x = 10;
    for (Color { r, g, b }, meaning) in entries {
        let y = height + 4;
        legend +=
            &format!(r#"<rect x="{x}" y="{y}" width="12" height="12" fill="rgb({r},{g},{b})"/>"#);
        legend += &format!(r#"<text x="{}" y="{}">{meaning}</text>"#, x + 17, y + 10);
        x += 36 + 8 * meaning.len();
    }
    Some((head, body.trim_end().strip_suffix("</svg>")?, legend + "</g></svg>\n"))
}
