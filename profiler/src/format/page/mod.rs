//! The viewer's page: alone, for `view`, or with a profile inside it as one file that works offline.

mod builder;
mod data;
mod functions;
#[cfg(test)]
mod golden;
mod policies;

use std::io::{self, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;

pub use self::builder::Side;
pub use self::data::PageData;

/// Built from `profiler/web/` by `cargo xtask build-web`.
pub const PAGE: &str = include_str!("viewer.html");
/// The profile goes right after this.
const DATA_TAG: &str = r#"<script id="data" type="application/octet-stream">"#;
/// A browser holds the JSON as one string, and V8 has none above 512 MiB.
const MAX_JSON_BYTES: usize = 400 << 20;

/// Writes the page with the data inside, in Base64 so that no name can end the tag.
pub fn write(data: &PageData<'_>, mut out: impl Write) -> io::Result<()> {
    let (head, rest) = PAGE
        .split_once(DATA_TAG)
        .ok_or_else(|| io::Error::other("the page has no place for data"))?;
    let json = to_json(data)?;
    write!(out, "{head}{DATA_TAG}")?;
    let mut gzip = GzEncoder::new(EncoderWriter::new(out, &STANDARD), Compression::new(3));
    gzip.write_all(&json)?;
    gzip.finish()?.finish()?.write_all(rest.as_bytes())
}

pub fn to_json(data: &PageData<'_>) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(data)?;
    if json.len() > MAX_JSON_BYTES {
        return Err(super::folded::too_large(format!(
            "{} MiB that a browser can hold",
            MAX_JSON_BYTES >> 20
        )));
    }
    Ok(json)
}

#[cfg(test)]
mod tests {
    use base64::Engine;

    use super::*;
    use crate::profile::golden;
    use crate::query::Names;

    #[test]
    fn the_page_holds_its_data_packed_and_no_command_line() {
        let (profile, mut page) = (golden::profile("shop"), Vec::new());
        let sides = [Side { title: "shop", profile: &profile, notes: &[] }];
        write(&PageData::of(&sides, &Names::default(), &Default::default()), &mut page).unwrap();
        let page = String::from_utf8(page).unwrap();
        let packed = page.split_once(DATA_TAG).unwrap().1.split_once('<').unwrap().0;
        assert_eq!(page.replace(packed, ""), PAGE);
        let packed = STANDARD.decode(packed).unwrap();
        let json = io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap();
        assert!(json.contains("</script>&globex") && !json.contains("secret"), "{json}");
    }
}
