//! Installs each tool on first use.

pub mod apt;
pub mod conda;
pub mod node;
pub mod peers;
pub mod php;
pub mod python;
pub mod runtimes;
pub mod rust;
pub mod venv;
pub mod versions;
