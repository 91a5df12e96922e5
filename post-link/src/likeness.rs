//! Whether two modules' different code under one kernel name is two builds of one kernel, or two
//! kernels. No module records its source text, so this weighs the evidence that is left.

use std::collections::{BTreeMap, BTreeSet};

use fatlink_bitcode::{Attribute, AttributeSlot, Binding, SymbolId};
use fatlink_image_format::demangle;
use rustc_hash::FxHashMap;

use crate::Program;
use crate::annotations::{MODULE_ID, Mark, Note, is_library_name};

/// Options that leave no attribute add or remove calls of these, or change the text passed to them.
const CALLED_BY_OPTION: [&str; 5] =
    ["assert_fail", "__itt_", "llvm.assume", "llvm.fmuladd", "SpecConstantValue"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// Either build serves both callers.
    OneKernel,
    /// One caller would run the other's code.
    TwoKernels,
    Unknown,
}

/// Two modules, read once for all the kernels that they have in common.
pub struct KernelComparison([Side; 2]);

struct Side {
    program: Program,
    digests: Vec<u64>,
    definitions: FxHashMap<String, SymbolId>,
}

/// One module's build of a kernel.
struct Build<'s> {
    side: &'s Side,
    kernel: SymbolId,
    /// The kernel, and the local and inline symbols that it reaches.
    parts: Vec<SymbolId>,
}

impl KernelComparison {
    /// `None` for bitcode that cannot be read.
    pub fn new([first, second]: [&[u8]; 2]) -> Option<Self> {
        Some(Self([Side::read(first)?, Side::read(second)?]))
    }

    pub fn likeness(&self, kernel: &str) -> Likeness {
        let [Some(one), Some(other)] = self.0.each_ref().map(|side| side.build(kernel)) else {
            return Likeness::Unknown;
        };
        if one.takes_other_arguments_than(&other) {
            Likeness::TwoKernels
        } else if one.digests().eq(other.digests()) {
            Likeness::OneKernel
        } else if one.settings() != other.settings()
            || one.may_be_inlined_in(&other)
            || other.may_be_inlined_in(&one)
        {
            if names_its_function(kernel) { Likeness::OneKernel } else { Likeness::Unknown }
        } else if one.differs_by_option_from(&other) {
            Likeness::Unknown
        } else {
            Likeness::TwoKernels
        }
    }
}

impl Side {
    fn read(bitcode: &[u8]) -> Option<Self> {
        let program = Program::survey(bitcode)?;
        let module = program.module();
        let defined = module.symbols().filter(|&symbol| module.is_defined(symbol));
        let definitions = defined.map(|symbol| (module.name(symbol).to_owned(), symbol)).collect();
        Some(Self { digests: module.digests_without_hints(), definitions, program })
    }

    fn build(&self, name: &str) -> Option<Build<'_>> {
        let (graph, kernel) = (&self.program.graph, *self.definitions.get(name)?);
        let is_part = |&used: &SymbolId| {
            matches!(self.program.module().binding(used), Binding::Local | Binding::Odr)
        };
        let parts =
            graph.walker().reach([kernel], |user| graph.uses(user).iter().copied().filter(is_part));
        Some(Build { side: self, kernel, parts })
    }
}

impl Build<'_> {
    fn digests(&self) -> impl Iterator<Item = u64> {
        self.parts.iter().map(|part| self.side.digests[part.index()])
    }

    /// What its parts refer to, by name.
    fn used(&self) -> BTreeMap<&str, SymbolId> {
        let program = &self.side.program;
        let used = self.parts.iter().flat_map(|&part| program.graph.uses(part));
        used.map(|&symbol| (program.module().name(symbol), symbol)).collect()
    }

    /// The size of each argument that the host passes; `None` where the optimizer removed it.
    fn argument_sizes(&self) -> Vec<Option<u64>> {
        let program = &self.side.program;
        let mut sizes = program.argument_types(self.kernel).map(|ty| program.layout.size(ty));
        let omitted = program.source.numbers(self.kernel, Note::OmittedArguments);
        if omitted.is_empty() {
            return sizes.collect();
        }
        omitted
            .iter()
            .map(|&is_omitted| if is_omitted == 0 { sizes.next()? } else { None })
            .collect()
    }

    fn takes_other_arguments_than(&self, other: &Self) -> bool {
        let (own, theirs) = (self.argument_sizes(), other.argument_sizes());
        let differ = |pair| matches!(pair, (&Some(one), &Some(other)) if one != other);
        own.len() != theirs.len() || own.iter().zip(&theirs).any(differ)
    }

    /// What the module shows of the compiler and its options.
    fn settings(&self) -> impl PartialEq {
        let (source, module) = (&self.side.program.source, self.side.program.module());
        let is_setting = |attribute: &&Attribute| matches!(attribute, Attribute::Text { key, .. } if **key != *MODULE_ID.as_bytes());
        let attributes = module.attributes(self.kernel, AttributeSlot::Own).iter();
        let producers = module.named_metadata("llvm.ident").unwrap_or_default().iter();
        let producers = producers.flat_map(|&node| module.tuple(node));
        (
            attributes.filter(is_setting).collect::<Vec<_>>(),
            producers.map(|text| source.metadata_text(text)).collect::<BTreeSet<_>>(),
            module.named_metadata("llvm.dbg.cu").is_some(),
            self.is_optimized(),
        )
    }

    fn is_optimized(&self) -> bool {
        let source = &self.side.program.source;
        source.number(self.kernel, Mark::OptLevel) != Some(0)
            && source.module.has_unnamed_address(self.kernel)
    }

    /// Whether it uses something that the optimizer may have folded into the other build. That
    /// depends on what else each source file holds.
    fn may_be_inlined_in(&self, other: &Self) -> bool {
        let (program, theirs) = (&self.side.program, other.used());
        let may_be_inlined = |(name, symbol): (&str, SymbolId)| {
            let is_helper = self.parts.contains(&symbol) && program.is_function(symbol);
            !is_library_name(name)
                && !theirs.contains_key(name)
                && (is_helper
                    || !self.parts.contains(&symbol) && other.side.definitions.contains_key(name))
        };
        other.is_optimized() && self.used().into_iter().any(may_be_inlined)
    }

    fn differs_by_option_from(&self, other: &Self) -> bool {
        let calls = |build: &Self| {
            let used = build.used();
            CALLED_BY_OPTION.map(|part| used.keys().any(|name| name.contains(part)))
        };
        let code = |build: &Self| {
            let functions =
                build.parts.iter().filter(|&&part| build.side.program.is_function(part));
            Vec::from_iter(functions.map(|part| build.side.digests[part.index()]))
        };
        // An assertion's text holds the path by which its header was found.
        let has_texts = |part: &str| self.used().keys().any(|name| name.contains(part));
        calls(self) != calls(other)
            || (has_texts("assert_fail") || has_texts("SpecConstantValue"))
                && self.parts.len() == other.parts.len()
                && (code(self) == code(other) || self.text_sizes() != other.text_sizes())
    }

    fn text_sizes(&self) -> Vec<Option<u64>> {
        let program = &self.side.program;
        let data = self.parts.iter().filter(|&&part| !program.is_function(part));
        data.map(|&part| program.layout.size(program.module().symbol_type(part))).collect()
    }
}

/// Whether the name is a lambda's, or a class declared inside the function that launches it, and
/// other files can name that function. C++ then demands one source text.
fn names_its_function(kernel: &str) -> bool {
    let is_static = |pair: &[u8]| pair[0] == b'L' && pair[1].is_ascii_digit();
    let is_of_one_file =
        kernel.contains("_GLOBAL__N") || kernel.as_bytes().windows(2).any(is_static);
    !is_of_one_file && (kernel.starts_with("_ZTSZ") || demangle(kernel).contains("{lambda("))
}
