//! Gives inferno the stacks, with a colour and a tooltip for each box, and adds a legend.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::looks::{Appearance, Looks};
use super::tree::{Node, Tree};
use crate::format::folded::FoldedTable;
use crate::profile::Mode;

const END_TAG: &str = "</svg>";

/// The legend shares a row with inferno's line about the box under the pointer, and gives way to it.
/// inferno puts a search's result at the foot, which may be many screens away.
const LAYOUT: &str = r#"<style>#frames:hover ~ #legend { display:none; } #search { opacity:0.7; }</style>
<script>document.getElementById("matched").setAttribute("y", 48);</script>"#;
const LEGEND_BASELINE: usize = 66;

pub struct GraphHeading<'a> {
    pub title: &'a str,
    pub subtitle: String,
    pub legend: &'a [(Color, &'a str)],
    pub mode: Mode,
}

pub fn draw<const N: usize>(
    heading: GraphHeading<'_>,
    table: FoldedTable<N>,
    appearance: impl Fn(&Tree<N>, &Node<N>) -> Appearance,
    out: impl Write,
) -> io::Result<()> {
    let tree = Tree::of(table, flamegraph::defaults::MIN_WIDTH / 100.0)?;
    let all = tree.samples[N - 1];
    let mut looks = Looks::new(all, heading.mode);
    let name = |node| looks.add(appearance(&tree, node), node.samples[N - 1]);
    let stacks = tree.folded(&Vec::from_iter(tree.nodes.iter().map(name)));
    let (mut colors, tooltips) = looks.finish()?;

    let left_out = tree
        .is_minimum_raised
        .then(|| format!(". Boxes under {} are left out", heading.mode.amount(tree.minimum)));
    let mut options = Options::default();
    options.count_name = if heading.mode.is_memory() { "bytes" } else { "samples" }.into();
    options.title = heading.title.into();
    options.subtitle = Some(heading.subtitle + &left_out.unwrap_or_default());
    // A browser opens a page at its top, so the title and the widest boxes must both be there.
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
    // Half a sample less, so that rounding cannot drop a box that has just enough.
    options.min_width = 100.0 * (tree.minimum as f64 - 0.5) / all as f64;
    options.palette_map = Some(&mut colors);
    options.func_frameattrs = tooltips;

    let mut document = OpenDocument { out, held: Vec::new() };
    flamegraph::from_lines(&mut options, stacks.lines(), &mut document)?;
    document.close_with(&(legend(heading.legend) + LAYOUT))
}

fn legend(entries: &[(Color, &str)]) -> String {
    let (mut legend, mut x) = (String::from(r#"<g id="legend">"#), 10);
    for (Color { r, g, b }, meaning) in entries {
        let y = LEGEND_BASELINE - 10;
        legend +=
            &format!(r#"<rect x="{x}" y="{y}" width="12" height="12" fill="rgb({r},{g},{b})"/>"#);
        legend += &format!(r#"<text x="{}" y="{LEGEND_BASELINE}">{meaning}</text>"#, x + 17);
        x += 36 + 8 * meaning.len();
    }
    legend + "</g>"
}

/// Passes on all of an SVG but its end tag, so that more can be added to it.
struct OpenDocument<W> {
    out: W,
    held: Vec<u8>,
}

impl<W: Write> OpenDocument<W> {
    const BUFFER_BYTES: usize = 64 << 10;

    fn close_with(mut self, addition: &str) -> io::Result<()> {
        let open = self.held.strip_suffix(END_TAG.as_bytes());
        self.out.write_all(open.ok_or_else(|| io::Error::other("inferno's SVG has no end"))?)?;
        writeln!(self.out, "{addition}{END_TAG}")
    }
}

impl<W: Write> Write for OpenDocument<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.held.len() > Self::BUFFER_BYTES {
            self.flush()?;
        }
        self.held.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let passed = self.held.len().saturating_sub(END_TAG.len());
        self.out.write_all(self.held.drain(..passed).as_slice())
    }
}
