//! Where DWARF says that a function is declared: on which line, and within which scopes.
//!
//! GCC gives no mangled name to a function that no other unit can call. An inlined lambda is then only
//! `operator()`, and a method of a local class only `run`, so the scopes have to tell them apart.

use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, DwAt, Dwarf, Section, Unit, UnitOffset, UnitRef};

use super::dwarf_units::Reader;
use crate::text::{demangled, file_name, printable};

/// What Rust's legacy mangling calls every closure and async block of a function.
pub const UNNUMBERED_CLOSURE: &str = "::{{closure}}";
/// The most references or scopes that are followed, as corrupt DWARF may have a cycle.
const MAX_STEPS: usize = 16;
const SCOPE_TAGS: [gimli::DwTag; 5] = [
    gimli::DW_TAG_namespace,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_subprogram,
];
/// The languages that have no scopes, so that their units need no index.
const FLAT_LANGUAGES: [gimli::DwLang; 6] = [
    gimli::DW_LANG_C,
    gimli::DW_LANG_C89,
    gimli::DW_LANG_C99,
    gimli::DW_LANG_C11,
    gimli::DW_LANG_C17,
    gimli::DW_LANG_Mips_Assembler,
];

/// The address of a unit's section, and the unit's offset in it.
type UnitKey = (usize, usize);

#[derive(Clone, Default)]
pub struct Declaration {
    /// None if the name that the function's entry has is already in full.
    pub full_name: Option<String>,
    pub line: Option<u32>,
    /// The last part of the path of the file that `line` is in.
    pub file_name: Option<String>,
}

#[derive(Default)]
pub struct Declarations<'a> {
    known: HashMap<(UnitKey, UnitOffset), Declaration>,
    /// The units that references have led to, as after link-time optimization or `dwz`.
    other_units: HashMap<UnitKey, Rc<Unit<Reader<'a>>>>,
    /// Each unit's scopes, in order of offset.
    scopes: HashMap<UnitKey, Rc<[Scope]>>,
}

#[derive(Clone, Copy)]
struct Scope {
    offset: UnitOffset,
    parent: Option<UnitOffset>,
}

/// A debugging information entry, with what is needed to read it.
#[derive(Clone)]
struct Die<'d, 'a> {
    dwarf: &'d Dwarf<Reader<'a>>,
    unit: DieUnit<'d, 'a>,
    offset: UnitOffset,
}

#[derive(Clone)]
enum DieUnit<'d, 'a> {
    Sampled(&'d Unit<Reader<'a>>),
    Other(Rc<Unit<Reader<'a>>>),
}

impl<'a> Declarations<'a> {
    /// `name` is what the function's entry, or that of its inlined call, is called.
    pub fn of(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        offset: UnitOffset,
        name: &str,
    ) -> Declaration {
        let die = Die { dwarf: unit.dwarf, unit: DieUnit::Sampled(unit.unit), offset };
        let key = (die.unit_key(), offset);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let origins = self.origins(die);
        let full_name = match origins.iter().any(|it| it.mangled_name().is_some()) {
            true => self.with_numbered_closures(&origins, name),
            false => self.scoped_name(&origins, MAX_STEPS),
        };
        // GCC has a lambda's place only in its class.
        let declared = (origins.iter().any(|it| it.number(gimli::DW_AT_decl_line).is_some()))
            .then(|| origins.clone())
            .or_else(|| Some(vec![self.parent(origins.last()?).filter(Die::is_unnamed_class)?]))
            .unwrap_or_default();
        let declaration = Declaration {
            full_name: full_name.map(printable),
            line: declared.iter().find_map(|it| it.number(gimli::DW_AT_decl_line)),
            file_name: declared.iter().find_map(Die::file_name),
        };
        self.known.entry(key).or_insert(declaration).clone()
    }

    /// The entry, then each one that it takes attributes from. The last one is in the function's scope.
    fn origins<'d>(&mut self, die: Die<'d, 'a>) -> Vec<Die<'d, 'a>> {
        std::iter::successors(Some(die), |die| self.origin(die)).take(MAX_STEPS).collect()
    }

    fn origin<'d>(&mut self, die: &Die<'d, 'a>) -> Option<Die<'d, 'a>> {
        match die
            .value(gimli::DW_AT_abstract_origin)
            .or_else(|| die.value(gimli::DW_AT_specification))?
        {
            AttributeValue::UnitRef(offset) => Some(Die { offset, ..die.clone() }),
            AttributeValue::DebugInfoRef(offset) => self.in_other_unit(die.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => self.in_other_unit(die.dwarf.sup()?, offset),
            _ => None,
        }
    }

    fn in_other_unit<'d>(
        &mut self,
        dwarf: &'d Dwarf<Reader<'a>>,
        offset: DebugInfoOffset,
    ) -> Option<Die<'d, 'a>> {
        let mut headers = dwarf.units().map_while(Result::ok);
        let (offset, header) = headers.find_map(|it| Some((offset.to_unit_offset(&it)?, it)))?;
        let key = (section_address(dwarf), header.offset().0);
        let unit = match self.other_units.get(&key) {
            Some(unit) => unit.clone(),
            None => self.other_units.entry(key).or_insert(dwarf.unit(header).ok()?.into()).clone(),
        };
        Some(Die { dwarf, unit: DieUnit::Other(unit), offset })
    }

    fn scopes_around(&mut self, die: &Die<'_, 'a>) -> Rc<[Scope]> {
        let scopes = self.scopes.entry(die.unit_key());
        scopes.or_insert_with(|| scopes_of(die).unwrap_or_default().into()).clone()
    }

    fn parent<'d>(&mut self, die: &Die<'d, 'a>) -> Option<Die<'d, 'a>> {
        let scopes = self.scopes_around(die);
        let index = scopes.binary_search_by_key(&die.offset, |scope| scope.offset).ok()?;
        Some(Die { offset: scopes[index].parent?, ..die.clone() })
    }

    /// The name after those of its scopes, of which `steps` more may be followed.
    fn scoped_name(&mut self, origins: &[Die<'_, 'a>], steps: usize) -> Option<String> {
        let (die, steps) = (origins.last()?, steps.checked_sub(1)?);
        // An inlined call is its own last origin if its function is in a supplement that is missing.
        let is_function =
            matches!(die.tag(), Some(gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine));
        if let Some(name) = origins.iter().find_map(Die::mangled_name).filter(|_| is_function) {
            return Some(demangled(&name));
        }
        let name = match origins.iter().find_map(|it| it.text(gimli::DW_AT_name)) {
            Some(name) => name,
            None if is_function => return None,
            None if die.is_unnamed_class() => self.unnamed_class(die),
            None => "(anonymous namespace)".into(),
        };
        let Some(parent) = self.parent(die) else { return Some(name) };
        let parent = self.origins(parent);
        Some(format!("{}::{name}", self.scoped_name(&parent, steps)?))
    }

    /// `{lambda:12}`, with the column too if the scope has another unnamed class on that line.
    fn unnamed_class(&mut self, class: &Die<'_, 'a>) -> String {
        let (scopes, parent) = (self.scopes_around(class), self.parent(class).map(|it| it.offset));
        let children = |parent| {
            let scopes = scopes.iter().filter(move |scope| scope.parent == parent);
            scopes.map(|scope| Die { offset: scope.offset, ..class.clone() })
        };
        let is_call = |it: Die<'_, 'a>| {
            it.text(gimli::DW_AT_name).is_some_and(|it| it.starts_with("operator()"))
        };
        let kind =
            if children(Some(class.offset)).any(is_call) { "lambda" } else { "unnamed type" };
        let Some(line) = class.number(gimli::DW_AT_decl_line) else { return format!("{{{kind}}}") };
        let shares_line = children(parent).any(|it| {
            it.offset != class.offset
                && it.is_unnamed_class()
                && it.number(gimli::DW_AT_decl_line) == Some(line)
        });
        match class.number(gimli::DW_AT_decl_column).filter(|_| shares_line) {
            Some(column) => format!("{{{kind}:{line}:{column}}}"),
            None => format!("{{{kind}:{line}}}"),
        }
    }

    /// Gives `f::{{closure}}` the name `f::{closure#1}`, which the entry and its scopes have.
    fn with_numbered_closures(
        &mut self,
        origins: &[Die<'_, 'a>],
        mut name: &str,
    ) -> Option<String> {
        name.ends_with(UNNUMBERED_CLOSURE).then_some(())?;
        let (mut scope, mut closures) = (origins.last().cloned(), String::new());
        while let Some(outer) = name.strip_suffix(UNNUMBERED_CLOSURE) {
            let closure = scope.as_ref()?.text(gimli::DW_AT_name)?;
            // Generic arguments may follow.
            let closure = closure.split_inclusive('}').next().filter(|it| it.starts_with('{'))?;
            (name, closures) = (outer, format!("::{closure}{closures}"));
            scope = self.parent(&scope?);
        }
        Some(format!("{name}{closures}"))
    }
}

impl<'a> Die<'_, 'a> {
    fn unit(&self) -> &Unit<Reader<'a>> {
        match &self.unit {
            DieUnit::Sampled(unit) => unit,
            DieUnit::Other(unit) => unit,
        }
    }

    fn unit_key(&self) -> UnitKey {
        (section_address(self.dwarf), self.unit().header.offset().0)
    }

    fn tag(&self) -> Option<gimli::DwTag> {
        Some(self.unit().entry(self.offset).ok()?.tag())
    }

    fn value(&self, attribute: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.unit().entry(self.offset).ok()?.attr_value(attribute)
    }

    fn number(&self, attribute: DwAt) -> Option<u32> {
        self.value(attribute)?.udata_value()?.try_into().ok().filter(|&number| number > 0)
    }

    fn string(&self, value: AttributeValue<Reader<'a>>) -> Option<String> {
        Some(self.dwarf.attr_string(self.unit(), value).ok()?.to_string_lossy().into_owned())
    }

    fn text(&self, attribute: DwAt) -> Option<String> {
        self.string(self.value(attribute)?)
    }

    fn mangled_name(&self) -> Option<String> {
        self.text(gimli::DW_AT_linkage_name).or_else(|| self.text(gimli::DW_AT_MIPS_linkage_name))
    }

    fn file_name(&self) -> Option<String> {
        let AttributeValue::FileIndex(index) = self.value(gimli::DW_AT_decl_file)? else {
            return None;
        };
        let file = self.unit().line_program.as_ref()?.header().file(index)?;
        Some(printable(file_name(&self.string(file.path_name())?)))
    }

    fn is_unnamed_class(&self) -> bool {
        let classes =
            [gimli::DW_TAG_class_type, gimli::DW_TAG_structure_type, gimli::DW_TAG_union_type];
        self.tag().is_some_and(|tag| classes.contains(&tag))
            && self.value(gimli::DW_AT_name).is_none()
    }
}

fn section_address(dwarf: &Dwarf<Reader<'_>>) -> usize {
    dwarf.debug_info.reader().slice().as_ptr().addr()
}

/// Every scope in the unit of `die`. DWARF links no entry to its parent, so this takes a pass over the unit.
fn scopes_of(die: &Die<'_, '_>) -> Option<Vec<Scope>> {
    let mut entries = die.unit().entries_raw(None).ok()?;
    let language =
        Die { offset: entries.next_offset(), ..die.clone() }.value(gimli::DW_AT_language);
    if matches!(language, Some(AttributeValue::Language(it)) if FLAT_LANGUAGES.contains(&it)) {
        return None;
    }
    let (mut scopes, mut open) = (Vec::new(), Vec::<(isize, UnitOffset)>::new());
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
        entries.skip_attributes(abbreviation.attributes()).ok()?;
        while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        if SCOPE_TAGS.contains(&abbreviation.tag()) {
            scopes.push(Scope { offset, parent: open.last().map(|&(_, offset)| offset) });
            open.push((depth, offset));
        }
    }
    Some(scopes)
}
