//! Tells PHP's version and kind of build from the `zend_module_entry` of a module that is linked in.

use profiler_common::Memory;
use profiler_common::php::Layout;

/// The size of a `zend_module_entry`, with which it starts.
const ENTRY_BYTES: usize = 168;
const NAME: u16 = 32;
const VERSION: u16 = 88;

/// Each minor version by its `ZEND_MODULE_API_NO`. Extensions rely on the layout within one.
const MINORS: [Minor; 5] = [
    Minor { api: 20210902, name: "8.1", layout: PHP_8_1 },
    Minor {
        api: 20220829,
        name: "8.2",
        layout: Layout { instruction_count: 80, instructions: 88, source: 152, ..PHP_8_1 },
    },
    Minor {
        api: 20230831,
        name: "8.3",
        layout: Layout { instruction_count: 76, instructions: 80, ..PHP_8_1 },
    },
    Minor { api: 20240924, name: "8.4", layout: PHP_8_4 },
    Minor { api: 20250925, name: "8.5", layout: Layout { current_frame: 512, ..PHP_8_4 } },
];

const PHP_8_1: Layout = Layout {
    current_frame: 488,
    instruction_count: 68,
    instructions: 72,
    source: 144,
    generator_flags: 264,
    has_frameless_calls: 0,
    padding: [0; 2],
};

const PHP_8_4: Layout = Layout {
    instruction_count: 96,
    instructions: 104,
    source: 168,
    generator_flags: 272,
    has_frameless_calls: 1,
    ..PHP_8_1
};

struct Minor {
    api: u32,
    name: &'static str,
    layout: Layout,
}

pub struct Version {
    /// Such as `8.2.37`, or only `8.2`.
    pub name: Option<String>,
    /// Or else what would be supported.
    pub layout: Result<Layout, &'static str>,
}

impl Version {
    /// `data` is the file's `.data`, and `text_at` gives the start of the text at one of its addresses.
    pub fn of(data: &[u8], text_at: impl Fn(u64) -> Vec<u8>) -> Self {
        let api_of = |entry: &[u8]| entry.read::<u32>(4).unwrap_or(0);
        let entries = || {
            data.windows(ENTRY_BYTES).step_by(8).filter(|entry| {
                entry.read(0) == Some(ENTRY_BYTES as u32) && api_of(entry) / 1_000_000 == 20
            })
        };
        let text = |entry: &[u8], offset| {
            let bytes = text_at(entry.field(0, offset)?);
            let text = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
            text.bytes().all(|byte| byte.is_ascii_graphic()).then(|| text.to_owned())
        };
        // lld leaves pointers zero in the file, so there only the minor version is known.
        let standard = entries().take(256).find(|it| text(it, NAME).as_deref() == Some("standard"));
        let entry = standard.or_else(|| entries().next());
        let minor = entry.and_then(|entry| MINORS.iter().find(|it| it.api == api_of(entry)));
        let layout = match (minor, entry) {
            (Some(minor), Some([_, _, _, _, _, _, _, _, _is_debug, 0, ..])) => Ok(minor.layout),
            (Some(_), _) => Err("a build that is not thread-safe (NTS)"),
            (None, _) => Err("PHP 8.1 to 8.5"),
        };
        let name = standard.and_then(|entry| text(entry, VERSION));
        Self { name: name.or(minor.map(|it| it.name.into())), layout }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(api: u32, is_thread_safe: bool, has_pointers: bool) -> Version {
        let mut data = [0; 8 + ENTRY_BYTES];
        let entry = &mut data[8..];
        entry[4..8].copy_from_slice(&api.to_le_bytes());
        (entry[0], entry[9]) = (ENTRY_BYTES as u8, is_thread_safe.into());
        if has_pointers {
            (entry[usize::from(NAME)], entry[usize::from(VERSION)]) = (1, 2);
        }
        Version::of(&data, |address| ["\x7fELF", "standard\0", "8.4.7\0"][address as usize].into())
    }

    #[test]
    fn only_a_known_version_that_is_not_thread_safe_has_a_layout() {
        let plain = version(20240924, false, true);
        assert_eq!((plain.name.as_deref(), plain.layout), (Some("8.4.7"), Ok(PHP_8_4)));
        assert_eq!(version(20240924, false, false).name.as_deref(), Some("8.4"));
        assert!(version(20240924, true, true).layout.unwrap_err().contains("not thread-safe"));
        assert_eq!(version(20200930, false, true).layout, Err("PHP 8.1 to 8.5"));
    }
}
