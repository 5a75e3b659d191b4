//! Shortens demangled C++ and Rust names. Profiles store names as text, so this works on text.

/// What GCC and LLVM append to the name of a function's copy or piece.
const SUFFIXES: [&str; 10] = [
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "part",
    "specialized",
    "__uniq",
    "__part",
];
/// The other suffixes have a number, so `main.part` is a function of Go.
const UNNUMBERED_SUFFIXES: [&str; 2] = ["cold", "localalias"];
const QUALIFIERS: [&str; 5] = [" const", " volatile", " restrict", " &&", " &"];
/// The operators whose brackets do not pair up, or hold nothing. Longer ones come first.
const OPERATORS: [&str; 13] =
    ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];

/// The name without compiler suffixes, return type, template arguments and parameters.
pub fn short(name: &str) -> String {
    // Folded stacks may have a line after the name.
    let line = name.rfind(" (").filter(|_| {
        name.trim_end_matches(|it: char| it.is_ascii_digit() || it == ')').ends_with(':')
    });
    let (name, line) = name.split_at(line.unwrap_or(name.len()));
    let name = without_suffixes(name);
    let thunk = name.split_inclusive(" thunk to ").next().filter(|it| it.ends_with(" thunk to "));
    let (thunk, name) = name.split_at(thunk.map_or(0, str::len));
    let short = without_arguments(name);
    format!("{thunk}{}{line}", if short.is_empty() { name } else { &short })
}

pub fn without_suffixes(name: &str) -> &str {
    let name = name.split(" [clone ").next().unwrap_or(name);
    let is_suffix =
        |part: &str| SUFFIXES.contains(&part) || part.bytes().all(|it| it.is_ascii_digit());
    let starts_suffixes = |&at: &usize| {
        let mut parts = name[at + 1..].split('.');
        let (first, is_alone) = (parts.next().unwrap_or_default(), parts.clone().next().is_none());
        let starts = if is_alone { &UNNUMBERED_SUFFIXES[..] } else { &SUFFIXES };
        at > 0 && starts.contains(&first) && parts.all(is_suffix)
    };
    name.match_indices('.').map(|(at, _)| at).find(starts_suffixes).map_or(name, |at| &name[..at])
}

pub fn without_arguments(mut rest: &str) -> String {
    let mut short = String::new();
    // Where the return type ends, if the function turns out to be a template and so to have one.
    let (mut return_type, mut in_operator) = (0, false);
    let mut follows_template = false;
    while let Some(first) = rest.chars().next() {
        // Go's `a.(*B).C`, Java's `a.<init>` and Ruby's `A#<<` have no arguments.
        let follows_name = short.ends_with(|last| is_word(last) || last == '}') || in_operator;
        if let Some(operator) = operator_at(rest).filter(|_| !short.ends_with(is_word)) {
            (short, rest, in_operator) = (short + operator, &rest[operator.len()..], true);
        } else if let Some(after) = rest.strip_prefix("(anonymous namespace)::") {
            rest = after;
        } else if rest.starts_with("[abi:") {
            rest = split_group(rest).1;
        } else if first == '(' && follows_name {
            rest = QUALIFIERS
                .iter()
                .fold(split_group(rest).1, |it, word| it.strip_prefix(word).unwrap_or(it));
            if std::mem::take(&mut follows_template) {
                short.drain(..return_type);
            }
            (return_type, in_operator) = (0, false);
        } else if first == '<'
            && let (inner, after) = split_group(rest)
            && after.starts_with("::")
            && (short.is_empty() || inner.starts_with("impl "))
        {
            (short, rest) = (short + &rust_type(inner), after);
        } else if first == '<' && (follows_name || short.ends_with("::")) {
            short.truncate(short.trim_end_matches([':', ' ']).len());
            (rest, follows_template) = (split_group(rest).1, true);
        } else if matches!(first, '(' | '{' | '[') {
            // A tuple, `decltype (…)`, a closure or a slice: a space in it ends no return type.
            let (inner, after) = split_group(rest);
            let closing =
                rest[..rest.len() - after.len()].get(1 + inner.len()..).unwrap_or_default();
            (short, rest) = (format!("{short}{first}{}{closing}", without_arguments(inner)), after);
        } else {
            short.push(first);
            (rest, follows_template) = (&rest[first.len_utf8()..], false);
            if first == ' ' && !in_operator {
                return_type = short.len();
            }
        }
    }
    short
}

/// `inner` is what stands in the brackets of `<Type>`, `<Type as Trait>` or `<impl Trait for Type>`.
fn rust_type(inner: &str) -> String {
    let short = without_arguments(inner);
    if short.chars().all(|it| is_word(it) || it == ':') { short } else { format!("<{short}>") }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The word `operator` at the start of `text`, with its brackets if it has any.
fn operator_at(text: &str) -> Option<&str> {
    let symbol = text
        .strip_prefix("operator")
        .filter(|rest| !rest.starts_with(is_word) && !rest.starts_with("::"))?;
    let length = OPERATORS.iter().find(|&it| symbol.starts_with(it)).map_or(0, |it| it.len());
    Some(&text[.."operator".len() + length])
}

/// What is inside the bracket that `text` starts with, and what follows it. A long name may have
/// been cut off before the closing bracket.
fn split_group(text: &str) -> (&str, &str) {
    let (mut open, mut at) = (Vec::new(), 0);
    while let Some(next) = text[at..].chars().next() {
        let skipped = operator_at(&text[at..]).or(text[at..].starts_with("->").then_some("->"));
        match (next, open.last()) {
            _ if skipped.is_some() => {}
            // Within parentheses, `<` and `>` may be comparisons.
            ('(' | '[' | '{', _) | ('<', None | Some('<')) => open.push(next),
            (')' | ']' | '}', _) | ('>', Some('<')) => drop(open.pop()),
            _ => {}
        }
        if open.is_empty() {
            return (&text[1..at], &text[at + 1..]);
        }
        at += skipped.map_or(next.len_utf8(), str::len);
    }
    (&text[1..], "")
}

#[cfg(test)]
mod tests {
    use super::short;

    #[track_caller]
    fn assert_shortened(cases: &[(&str, &str)]) {
        for (full, expected) in cases {
            assert_eq!(short(full), *expected, "{full}");
        }
    }

    #[test]
    fn compiler_suffixes() {
        assert_shortened(&[
            ("gc_collect.lto_priv.0", "gc_collect"),
            ("parse.part.0.isra.0.cold", "parse"),
            ("f.llvm.123456", "f"),
            ("ns::f(int) [clone .isra.0] [clone .cold]", "ns::f"),
            ("f.constprop.0 (a.c:12)", "f (a.c:12)"),
        ]);
    }

    #[test]
    fn cpp() {
        assert_shortened(&[
            ("void jobs::spin<int>(int)", "jobs::spin"),
            ("std::vector<int, std::allocator<int> >::size() const", "std::vector::size"),
            ("std::pair<int, long> const& a::b<c<d>, 3>::e<f>(g<h>&&) &&", "a::b::e"),
            ("(anonymous namespace)::Parser::~Parser()", "Parser::~Parser"),
            ("name[abi:cxx11](int)", "name"),
            (
                "main::{lambda(int, int)#1}::operator()(int, int) const",
                "main::{lambda#1}::operator()",
            ),
            (
                "auto f<int>(int)::{lambda(auto:1)#1}::operator()<long>(long) const",
                "f::{lambda#1}::operator()",
            ),
            ("std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<"),
            ("bool operator< <int>(a<int>, a<int>)", "operator<"),
            ("a::operator->() const", "a::operator->"),
            ("a::operator*(int)", "a::operator*"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("a::operator unsigned int() const", "a::operator unsigned int"),
            ("non-virtual thunk to a::b<int>(int)", "non-virtual thunk to a::b"),
            ("decltype ({parm#1}.size()) size<a>(a const&)", "size"),
            ("std::enable_if<(1)>(0), void>::type f<&a::operator> >(int)", "f"),
            ("operators::add(int)", "operators::add"),
        ]);
    }

    #[test]
    fn rust() {
        assert_shortened(&[
            ("core::ptr::drop_in_place<alloc::vec::Vec<u8>>", "core::ptr::drop_in_place"),
            ("core::mem::swap::<fn(u8) -> u8>", "core::mem::swap"),
            ("alloc::vec::Vec<T,A>::push", "alloc::vec::Vec::push"),
            ("<alloc::vec::Vec<u8>>::push", "alloc::vec::Vec::push"),
            (
                "<a::B<T> as core::ops::Add<u8>>::add::{{closure}}",
                "<a::B as core::ops::Add>::add::{{closure}}",
            ),
            ("<[u8; 4] as threads::Job>::work", "<[u8; 4] as threads::Job>::work"),
            ("<(A,B) as core::hash::Hash>::hash", "<(A,B) as core::hash::Hash>::hash"),
            ("alloc::slice::<impl [T]>::sort", "alloc::slice::<impl [T]>::sort"),
        ]);
    }

    #[test]
    fn other_names_stay() {
        let names =
            ["main", "libc.so.6@plt", "a.partial", ".cold", "[vdso]", "f (a.c:3)", "-[A b:]", "<"];
        assert_eq!(names.map(short), names);
        let names = [
            "main.(*Server).Run",
            "main.Upload.part",
            "a.B.<init>",
            "Array#<<",
            "Integer#<=>",
            "block in <main>",
            "<module>",
        ];
        assert_eq!(names.map(short), names);
    }
}
