//! Tests that need another kernel or a machine of their own. `cargo xtask vm` runs them.

mod chain;
mod machine;
mod rig;
