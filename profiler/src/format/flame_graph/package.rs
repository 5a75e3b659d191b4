//! Moves a long package behind a function's name, as a narrow box shows only the start of its text.

use crate::profile::Frame;

/// `Server.handle (org.eclipse.jetty.server)`, given the frame's `text` with or without a line.
pub fn moved_to_end(frame: &Frame, text: String) -> String {
    let package = match frame.language {
        Some(language) => language.package(&frame.name),
        None => import_path(&text).or_else(|| dotted_package(&text)),
    };
    let moved = |package| Some(format!("{} ({package})", text.strip_prefix(package)?.get(1..)?));
    package.and_then(moved).unwrap_or(text)
}

/// The start of `example.com/shop/cart.Total`, up to its last slash, if a host comes first.
fn import_path(name: &str) -> Option<&str> {
    let (module, function) = name.split(['(', '[', '<', ' ']).next()?.rsplit_once('/')?;
    (module.split('/').next()?.contains('.') && function.contains('.')).then_some(module)
}

/// The start of `com.shop.Cart.total`. Folded stacks and perf maps name no language, so the form decides.
fn dotted_package(name: &str) -> Option<&str> {
    let mut parts = name.split(['(', ' ']).next()?.rsplitn(3, '.').skip(1);
    let (class, package) = (parts.next()?, parts.next()?);
    let is_usual = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || b"._".contains(&it);
    // A single part could be a package of Go.
    let is_package = package.contains('.') && package.bytes().all(is_usual);
    (is_package && class.starts_with(char::is_uppercase)).then_some(package)
}
