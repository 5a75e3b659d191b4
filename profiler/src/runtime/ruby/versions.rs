//! The offsets of each minor version on x86-64, from its `vm_core.h` and the headers beside that.

use profiler_common::ruby::Layout;

pub const SUPPORTED: &str = "Ruby 3.1 to 4.0";

/// `version` is such as `3.4.8`. The members that a patch release has been seen to move, or that
/// depend on the C library, are left to the calibration.
pub fn layout(version: &str) -> Option<Layout> {
    let v3_1 = Layout {
        gvl_holder: 0,
        gvl_queue: 48,
        gvl_bytes: 184,
        thread_context: 40,
        native_id: 88,
        native_condition: 120,
        context_stack: 144,
        frame_bytes: 64,
        body_lines: 120,
        body_method: 176,
        class_attached: 3089,
        singleton_flag: 0x1000,
        has_fixed_slots: 1,
        ..Layout::default()
    };
    let v3_2 = Layout {
        vm_shapes: 376,
        thread_context: 48,
        thread_native: 40,
        native_id: 16,
        native_condition: 32,
        context_stack: 152,
        body_lines: 112,
        body_method: 168,
        class_attached: 3105,
        has_fixed_slots: 0,
        ..v3_1
    };
    let v3_3 = Layout {
        vm_shapes: 0,
        gvl_holder: 40,
        gvl_queue: 56,
        gvl_bytes: 40,
        native_id: 24,
        native_condition: 40,
        frame_bytes: 56,
        class_path: 152,
        class_attached: 128,
        ..v3_2
    };
    let v3_4 = Layout { context_stack: 144, singleton_flag: 0x2000, ..v3_3 };
    let v4_0 = Layout {
        context_stack: 176,
        body_method: 176,
        body_zjit: 352,
        class_attached: 136,
        ..v3_4
    };
    match version.rsplit_once('.')?.0 {
        "3.1" => Some(v3_1),
        "3.2" => Some(v3_2),
        "3.3" => Some(v3_3),
        "3.4" => Some(v3_4),
        "4.0" => Some(v4_0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_known_minor_version_has_a_layout() {
        let versions = ["3.1.2", "3.4.10", "4.0.0", "3.0.7", "3.10.0", "4.1.0", "3.1", ""];
        let expected = [true, true, true, false, false, false, false, false];
        assert_eq!(versions.map(|it| super::layout(it).is_some()), expected);
    }
}
