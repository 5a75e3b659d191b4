//! Finds functions and their names in a script's text, without parsing it.
//!
//! V8 says where a function starts and what it is called, so no more is needed than the words just
//! before that place. Strings and comments can add or hide a definition, which only changes who needs a line.

use std::ops::Range;

/// Past this depth, open parentheses are taken to be in strings.
const MAX_NESTING: usize = 4096;
const MAX_PATH_WORDS: usize = 16;
/// A constructor's class is looked for this far back.
const MAX_CLASS_BYTES: usize = 256 << 10;
const MAX_ASYNC_HEAD_BYTES: usize = 512;
const STATEMENTS: [&[u8]; 7] = [b"if", b"for", b"while", b"switch", b"catch", b"with", b"await"];
/// The words of a path that V8 leaves out of the name that it infers.
const UNNAMED_WORDS: [&[u8]; 2] = [b"prototype", b"this"];

pub type Word = Range<usize>;

/// Where the parameters of each function start.
pub fn function_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut open = Vec::new();
    memchr::memchr3_iter(b'(', b')', b'>', text).filter_map(move |at| match text[at] {
        b'(' => {
            if open.len() == MAX_NESTING {
                open.clear();
            }
            open.push(at);
            None
        }
        b')' => {
            let (start, rest) = (open.pop()?, text[at + 1..].trim_ascii_start());
            let has_body =
                rest.starts_with(b"{") && !STATEMENTS.contains(&&text[word_before(text, start)]);
            (has_body || rest.starts_with(b"=>")).then_some(start)
        }
        _ => {
            let parameter = word_before(text, text[..at].strip_suffix(b"=")?.len());
            (!parameter.is_empty()).then_some(parameter.start)
        }
    })
}

/// Whether the function at `start` only returns a variable. A bundler makes one for each export, under the export's name.
pub fn is_export_getter(text: &[u8], start: usize) -> bool {
    let Some(mut rest) = text[start..].strip_prefix(b"()") else { return false };
    for optional in ["=>", "(", "/* binding */", "{", "return "] {
        rest = rest.trim_ascii_start();
        rest = rest.strip_prefix(optional.as_bytes()).unwrap_or(rest);
    }
    let (variable, rest) = rest.split_at(rest.iter().take_while(|&&it| is_letter(it)).count());
    !variable.is_empty() && rest.trim_ascii_start().first().is_some_and(|it| b",;)}".contains(it))
}

/// For the generator that a compiler has made of an async function's body, where that function starts:
/// `load(id) { return __awaiter(this, void 0, void 0, function* () {`.
pub fn async_function_of(text: &[u8], start: usize) -> Option<usize> {
    let from = start.saturating_sub(MAX_ASYNC_HEAD_BYTES);
    let head = text.get(from..start)?.trim_ascii_end().strip_suffix(b"*")?;
    let head =
        head.trim_ascii_end().strip_suffix(b"function")?.trim_ascii_end().strip_suffix(b",")?;
    let call = head.iter().rposition(|it| b"(){};".contains(it)).filter(|&at| head[at] == b'(')?;
    let head = head[..word_before(head, call).start].trim_ascii_end();
    let head = match head.strip_suffix(b"=>") {
        Some(head) => head,
        None => head.strip_suffix(b"return")?.trim_ascii_end().strip_suffix(b"{")?,
    };
    let head = head.trim_ascii_end();
    let parameters = match head.strip_suffix(b")") {
        Some(rest) => {
            rest.iter().rposition(|it| b"()".contains(it)).filter(|&at| rest[at] == b'(')?
        }
        None => word_before(head, head.len()).start,
    };
    Some(from + parameters)
}

/// Where the call starts whose first argument is the function at `start`: `/* @__PURE__ */ __name((`.
pub fn call_around(text: &[u8], start: usize) -> Option<usize> {
    let callee = word_before(text, before_keywords(text.get(..start)?).strip_suffix(b"(")?.len());
    let comment = text[..callee.start].trim_ascii_end().strip_suffix(b"/* @__PURE__ */");
    (!callee.is_empty()).then(|| comment.map_or(callee.start, <[u8]>::len))
}

fn before_keywords(head: &[u8]) -> &[u8] {
    [&b"*"[..], b"function", b"async"].iter().fold(head.trim_ascii_end(), |it, keyword| {
        it.strip_suffix(*keyword).unwrap_or(it).trim_ascii_end()
    })
}

/// The words that name the function at `start`: its own name, or the path that it is assigned to.
pub fn naming_words(text: &[u8], start: usize) -> Vec<Word> {
    let own = word_before(text, start);
    let is_keyword = matches!(&text[own.clone()], b"" | b"function" | b"async");
    if !is_keyword {
        return vec![own];
    }
    let head = before_keywords(&text[..start]);
    let mut rest = head.strip_suffix(b"=").or_else(|| head.strip_suffix(b":"));
    let path = std::iter::from_fn(|| {
        let word = Some(word_before(text, rest?.len())).filter(|word| !word.is_empty())?;
        rest = text[..word.start].strip_suffix(b".");
        Some(word)
    });
    let path =
        path.take(MAX_PATH_WORDS).filter(|word| !UNNAMED_WORDS.contains(&&text[word.clone()]));
    let mut words = Vec::from_iter(path);
    words.reverse();
    words
}

/// The name that the text gives the function at `start`, with the words that `renamed` replaces. Empty if it has none.
pub fn written_name<'a>(
    text: &'a [u8],
    start: usize,
    renamed: impl Fn(&Word) -> Option<&'a str>,
) -> String {
    let words = naming_words(text, start);
    let spelling = |word: &Word| {
        renamed(word).map_or_else(|| String::from_utf8_lossy(&text[word.clone()]), Into::into)
    };
    let prefix = words.first().map_or("", |word| accessor_prefix(text, word));
    prefix.to_owned() + &Vec::from_iter(words.iter().map(spelling)).join(".")
}

/// `get ` or `set ` if the function called `word` is an accessor, as V8 then starts its name.
pub fn accessor_prefix(text: &[u8], word: &Word) -> &'static str {
    match &text[word_before(text, word.start)] {
        b"get" => "get ",
        b"set" => "set ",
        _ => "",
    }
}

/// The word that names the class whose constructor is at `start`, if that word is `name`.
/// The constructor that a class has by default starts where the class does.
pub fn class_word(text: &[u8], start: usize, name: &[u8]) -> Option<Word> {
    const CLASS: &[u8] = b"class";
    let word_of = |class: usize| {
        let own = text.len() - text[class + CLASS.len()..].trim_ascii_start().len();
        let own = own..own + text[own..].iter().take_while(|&&it| is_letter(it)).count();
        [Some(own), naming_words(text, class).pop()]
            .into_iter()
            .flatten()
            .find(|it| text[it.clone()] == *name)
    };
    if text[start..].starts_with(CLASS) {
        return word_of(start);
    }
    (&text[word_before(text, start)] == b"constructor").then_some(())?;
    let from = start.saturating_sub(MAX_CLASS_BYTES);
    let word =
        memchr::memmem::rfind_iter(&text[from..start], CLASS).find_map(|at| word_of(from + at))?;
    // Minified names recur, so the word may be that of a class that has ended.
    let mut depths = text.get(word.end..start)?.iter().filter(|it| b"{}".contains(it)).scan(
        0,
        |depth, &brace| {
            *depth += if brace == b'{' { 1 } else { -1 };
            Some(*depth)
        },
    );
    (depths.try_fold(0, |_, depth| (depth > 0).then_some(depth))? == 1).then_some(word)
}

/// Whether a name may have this byte.
pub fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$#".contains(&byte)
}

/// The word that ends at `end`, or before white space that does. Empty if there is none.
fn word_before(text: &[u8], end: usize) -> Word {
    let head = text[..end].trim_ascii_end();
    head.len() - head.iter().rev().take_while(|&&it| is_letter(it)).count()..head.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_function_is_found_with_its_name() {
        let text = "function*a(x=f(1)){if(x){}}b=async function (){};c.prototype.d=e=>e>1;\
                    g({h(){},i:async(j)=>j},()=>0);for(;;){}";
        let name = |start| {
            Vec::from_iter(naming_words(text.as_bytes(), start).into_iter().map(|word| &text[word]))
                .join(".")
        };
        let names = Vec::from_iter(function_starts(text.as_bytes()).map(name));
        assert_eq!(names, ["a", "b", "c.d", "h", "i", ""]);
    }

    #[test]
    fn the_getters_of_esbuild_webpack_and_swc_are_recognized() {
        let is_getter = |text: &str| is_export_getter(text.as_bytes(), text.find('(').unwrap());
        for text in ["f:()=>c}", "f: () => (/* binding */ f),", "f: function() { return f; }"] {
            assert!(is_getter(text), "{text}");
        }
        for text in ["f:()=>c(),", "f:(a)=>a,", "function f() { return a + 1; }", "f(){}"] {
            assert!(!is_getter(text), "{text}");
        }
    }

    #[test]
    fn a_compiled_async_body_leads_to_its_function() {
        let start = |text: &str| async_function_of(text.as_bytes(), text.rfind('(').unwrap());
        assert_eq!(start("function f(a) {\n return __awaiter(this, void 0, function* ("), Some(10));
        assert_eq!(start("f=a=>u(null,null,function*("), Some(2));
        assert_eq!(start("f=()=>{g();u(null,null,function*("), None);
    }

    #[test]
    fn a_constructor_has_the_name_of_the_class_that_it_is_in() {
        let word = |text: &str| class_word(text.as_bytes(), text.rfind('(').unwrap(), b"t");
        assert_eq!(word("class t{m(){class r{}}constructor("), Some(6..7));
        assert_eq!(word("var t=class extends r{constructor("), Some(4..5));
        assert_eq!(word("class t{m(){class t{}}constructor("), None);
        assert_eq!(word("class t{m("), None);
    }
}
