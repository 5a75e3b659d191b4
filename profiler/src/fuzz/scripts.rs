//! A script's text and its source map, with a function at each character.

use bytemuck::Zeroable;
use profiler_common::CodeObject;

use crate::runtime::code_objects::DecodedCode;
use crate::runtime::node::lines::narrowed;
use crate::runtime::node::script::{Script, ScriptSource};
use crate::sys::budget::Charge;

/// The script, a zero, and the map.
pub const SEED: &str = concat!(
    "function t(){}t.a=async r=>{};\nclass t{constructor(){}get t(){}}\0",
    r#"{"version":3,"sourceRoot":"..","sources":["a.ts"],"names":["total"],"mappings":"AAAA,SAASA,CAAC;AACA,MAAAA"}"#
);

pub fn run(bytes: &[u8]) {
    let input = String::from_utf8_lossy(bytes);
    let (text, map) = input.split_once('\0').unwrap_or((&input, ""));
    let text = Vec::from_iter(text.encode_utf16().map(narrowed));
    let length = text.len().min(256) as u32;
    let (file, map_url) = ("/a.js".into(), Some(format!("data:,{map}")));
    let source = ScriptSource {
        file,
        text,
        map_url,
        line_offset: -1,
        root: None,
        charge: Charge::default(),
    };
    let (Ok(script), Some(mut function)) =
        (Script::new(source, 0), DecodedCode::new(&CodeObject::zeroed(), &[]))
    else {
        return;
    };
    for name in ["t", ""] {
        for character in (0..length + 2).chain([u32::MAX]) {
            (function.name, function.start_character) = (name.into(), character);
            script.frame(&function, Some(character / 2));
        }
    }
}
