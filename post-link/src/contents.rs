//! Which symbols go into an image, and with what linkage.

use fatlink_bitcode::{
    Constant, Instruction, Keep, Linkage, SymbolId, SymbolKind, TypeId, Value, Walker,
};
use fatlink_image_format::demangle;
use rustc_hash::FxHashMap;

use crate::annotations::{attribute, is_builtin};
use crate::device_libraries::is_bfloat16_conversion;
use crate::program::{COMPILER_USED_LIST, USED_LIST};
use crate::{Error, Options, Program, SplitMode};

pub struct Contents {
    /// In the module's order.
    pub entries: Vec<SymbolId>,
    /// In an order that does not depend on the rest of the module.
    pub symbols: Vec<(SymbolId, Keep)>,
}

/// What holds for a symbol in every image.
#[derive(Clone, Copy, Default)]
struct Traits {
    /// The group that it is an entry point of.
    home: Option<usize>,
    is_virtual: bool,
    is_address_taken: bool,
    is_importable: bool,
}

struct Planner<'p> {
    program: &'p Program,
    options: &'p Options,
    traits: Vec<Traits>,
    /// Variables that another module may rely on go into every image.
    everywhere: Vec<SymbolId>,
    indirect_callees: FxHashMap<SymbolId, Vec<SymbolId>>,
}

impl Program {
    pub(crate) fn contents(
        &self,
        groups: Vec<Vec<SymbolId>>,
        options: &Options,
    ) -> Result<Vec<Contents>, Error> {
        let planner = Planner::new(self, &groups, options);
        let mut walker = self.graph.walker();
        if options.emit.device_globals && groups.len() > 1 {
            planner.check_image_scope(&groups, &mut walker)?;
        }
        Ok(groups
            .into_iter()
            .enumerate()
            .map(|(group, entries)| planner.contents(group, entries, &mut walker))
            .collect())
    }

    /// Whether the runtime may look for this function in another image.
    pub(crate) fn is_importable(&self, function: SymbolId, options: &Options) -> bool {
        let (name, is_defined) = (self.module().name(function), self.module().is_defined(function));
        if !is_defined && is_bfloat16_conversion(name) {
            return self.release.imports_bfloat16;
        }
        options.image_dependencies
            && (!is_defined || self.source.has(function, attribute::MODULE_ID))
            && !is_builtin(name)
            && !demangle(name).starts_with("__")
    }
}

impl<'p> Planner<'p> {
    fn new(program: &'p Program, groups: &[Vec<SymbolId>], options: &'p Options) -> Self {
        let (module, source) = (program.module(), &program.source);
        let describe = |symbol| match program.is_function(symbol) && module.is_defined(symbol) {
            true => Traits {
                home: None,
                is_virtual: source.has(symbol, attribute::INDIRECTLY_CALLABLE),
                is_address_taken: source.has(symbol, attribute::REFERENCED_INDIRECTLY),
                is_importable: !source.is_kernel(symbol) && program.is_importable(symbol, options),
            },
            false => Traits::default(),
        };
        let mut traits: Vec<_> = module.symbols().map(describe).collect();
        for (group, entries) in groups.iter().enumerate() {
            entries.iter().for_each(|entry| traits[entry.index()].home = Some(group));
        }
        let is_everywhere = |&symbol: &SymbolId| {
            module.kind(symbol) == SymbolKind::Variable
                && module.is_defined(symbol)
                && module.linkage(symbol) == Linkage::Retained
                && match module.name(symbol) {
                    USED_LIST => false,
                    COMPILER_USED_LIST => !program.graph.uses(symbol).is_empty(),
                    _ => true,
                }
        };
        let mut everywhere: Vec<_> = module.symbols().filter(is_everywhere).collect();
        everywhere.sort_by_key(|&symbol| module.name(symbol));
        let indirect_callees = indirect_callees(program, &traits);
        Self { program, options, traits, everywhere, indirect_callees }
    }

    fn edges(&self, symbol: SymbolId) -> impl Iterator<Item = SymbolId> {
        self.program
            .graph
            .uses(symbol)
            .iter()
            .chain(self.indirect_callees.get(&symbol).into_iter().flatten())
            .copied()
    }

    fn keep(&self, symbol: SymbolId, group: usize, defines_virtual: bool) -> Keep {
        let program = self.program;
        if !program.is_function(symbol) || !program.module().is_defined(symbol) {
            return Keep::AsIs;
        }
        let traits = self.traits[symbol.index()];
        let is_home = traits.home == Some(group);
        let is_visible = match self.options.image_dependencies {
            true => traits.is_importable || (is_home && program.source.is_kernel(symbol)),
            false => is_home || traits.is_address_taken,
        };
        match traits {
            Traits { is_virtual: true, .. } if is_home => Keep::External,
            // A private copy: the runtime links this image with the one that exports the function.
            Traits { is_virtual: true, .. } if defines_virtual => Keep::Internal,
            Traits { is_virtual: true, .. } => Keep::Declaration,
            Traits { is_importable: true, home: Some(_), .. } if !is_home => Keep::Declaration,
            _ if is_visible => Keep::AsIs,
            _ if program.module().linkage(symbol) == Linkage::Local => Keep::AsIs,
            _ => Keep::Internal,
        }
    }

    fn contents(&self, group: usize, mut entries: Vec<SymbolId>, walker: &mut Walker) -> Contents {
        let (program, module) = (self.program, self.program.module());
        let defines_virtual = entries.iter().any(|entry| self.traits[entry.index()].is_virtual);
        let keep = |symbol| self.keep(symbol, group, defines_virtual);
        let is_retained = |&symbol: &SymbolId| {
            keep(symbol) == Keep::AsIs && module.linkage(symbol) == Linkage::Retained
        };
        // An inline SYCL_EXTERNAL function stays only if something calls it or may import it.
        let is_root = |entry: &SymbolId| {
            let traits = self.traits[entry.index()];
            program.source.is_kernel(*entry)
                || traits.is_virtual
                || traits.is_importable
                || is_retained(entry)
        };
        let mut roots: Vec<_> = entries.iter().copied().filter(is_root).collect();
        if self.options.split == SplitMode::Off || entries.is_empty() {
            let is_outside_groups = |symbol: &SymbolId| {
                program.is_function(*symbol) && self.traits[symbol.index()].home.is_none()
            };
            roots.extend(
                module
                    .symbols()
                    .filter(is_outside_groups)
                    .filter(|symbol| module.is_defined(*symbol) && is_retained(symbol)),
            );
        }
        roots.extend(&self.everywhere);

        let found = walker.reach(roots, |symbol| {
            (keep(symbol) != Keep::Declaration).then(|| self.edges(symbol)).into_iter().flatten()
        });
        if !entries.iter().all(is_root) {
            entries = found
                .iter()
                .copied()
                .filter(|symbol| self.traits[symbol.index()].home == Some(group))
                .collect();
            entries.sort_unstable();
        }
        Contents {
            entries,
            symbols: found.into_iter().map(|symbol| (symbol, keep(symbol))).collect(),
        }
    }

    /// Each image has its own copy of such a variable, so two images would disagree on its value.
    fn check_image_scope(
        &self,
        groups: &[Vec<SymbolId>],
        walker: &mut Walker,
    ) -> Result<(), Error> {
        let (module, source) = (self.program.module(), &self.program.source);
        let is_scoped = |&symbol: &SymbolId| {
            !self.program.is_function(symbol) && source.has_image_scope(symbol)
        };
        let mut is_used: FxHashMap<_, _> =
            module.symbols().filter(is_scoped).map(|variable| (variable, false)).collect();
        if is_used.is_empty() {
            return Ok(());
        }
        for entries in groups {
            let running = entries
                .iter()
                .copied()
                .filter(|&entry| !self.program.runs_nowhere(entry, self.options));
            for symbol in
                walker.reach(running, |symbol| self.program.graph.uses(symbol).iter().copied())
            {
                if is_used.get_mut(&symbol).is_some_and(|used| std::mem::replace(used, true)) {
                    return Err(Error::SharedImageScope(module.name(symbol).to_owned()));
                }
            }
        }
        Ok(())
    }
}

/// A call through a pointer may reach any function of that type whose address another module
/// could have taken. Any other function is found through the code that takes its address.
fn indirect_callees(program: &Program, traits: &[Traits]) -> FxHashMap<SymbolId, Vec<SymbolId>> {
    let module = program.module();
    let mut by_type = FxHashMap::<TypeId, Vec<_>>::default();
    for function in module.symbols().filter(|symbol| traits[symbol.index()].is_address_taken) {
        if module.linkage(function) == Linkage::Retained && !program.source.is_kernel(function) {
            by_type.entry(module.symbol_type(function)).or_default().push(function);
        }
    }
    by_type
        .values_mut()
        .for_each(|functions| functions.sort_by_key(|&function| module.name(function)));
    let callees_of = |caller| {
        let mut signatures = Vec::new();
        for statement in module.listing(caller).statements() {
            if let Some(Instruction::Call { signature, callee, .. }) = module.instruction(statement)
                && module.addressed_symbol(callee).is_none()
                && !matches!(callee, Value::Constant(id) if module.constant(id) == Constant::InlineAssembly)
                && !signatures.contains(&signature)
            {
                signatures.push(signature);
            }
        }
        let callees: Vec<_> = signatures
            .iter()
            .filter_map(|signature| by_type.get(signature))
            .flatten()
            .copied()
            .collect();
        (!callees.is_empty()).then_some((caller, callees))
    };
    module.symbols().take_while(|_| !by_type.is_empty()).filter_map(callees_of).collect()
}
