//! A profile's notes, as pprof's file holds them.

use std::time::Duration;

use serde_json::{Map, Value};

use super::proto;
use crate::profile::{Extent, Note, Notes};
use crate::text::printable;

/// A note has a few names at the most, and so parsing one takes little memory.
const MAX_JSON_BYTES: usize = 32 << 10;

pub fn encode(notes: &Notes) -> Vec<proto::Note> {
    let encode = |(note, extent): (&Note, Extent)| proto::Note {
        json: serde_json::to_vec(note).unwrap_or_default(),
        count: extent.count,
        absent_nanos: extent.absent.as_nanos().try_into().unwrap_or(u64::MAX),
        has_more: extent.has_more,
    };
    notes.iter().map(encode).collect()
}

/// A note that cannot be understood never keeps its profile from being read.
pub fn decode(stored: &[proto::Note]) -> Notes {
    let mut notes = Notes::default();
    for &proto::Note { ref json, count, absent_nanos, has_more } in stored {
        let note = parse(json).unwrap_or_else(|| Note::Unknown { code: "?".into() });
        notes.add(note, Extent { count, absent: Duration::from_nanos(absent_nanos), has_more });
    }
    notes
}

fn parse(json: &[u8]) -> Option<Note> {
    let json = Some(json).filter(|json| json.len() <= MAX_JSON_BYTES)?;
    let mut fields: Map<String, Value> = serde_json::from_slice(json).ok()?;
    for field in fields.values_mut() {
        if let Value::String(text) = field {
            *text = printable(&*text);
        }
    }
    serde_json::from_value(fields.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_come_back_as_they_were() {
        let mut notes = Notes::default();
        let extent = Extent { count: 3, absent: Duration::from_secs(2), has_more: true };
        notes.add(Note::ThreadsUnfollowed { limit: 9 }, extent);
        notes
            .add(Note::LayoutDiffers { file: "/a".into(), runtime: "b".into() }, Extent::default());
        notes.add(Note::Unknown { code: "later".into() }, extent);
        assert_eq!(decode(&encode(&notes)), notes);
    }

    #[test]
    fn a_later_release_may_add_codes_and_fields() {
        let later = parse(br#"{"code": "later", "what": [1]}"#);
        assert_eq!(later, Some(Note::Unknown { code: "later".into() }));
        assert_eq!(parse(br#"{"code": "no_repair", "why": 1}"#), Some(Note::NoRepair));
    }

    #[test]
    fn text_from_a_file_stays_text() {
        let note = parse(br#"{"code": "file_set_aside", "file": "a\u001b[2J"}"#);
        assert_eq!(note, Some(Note::FileSetAside { file: "a\u{fffd}[2J".into() }));
    }
}
