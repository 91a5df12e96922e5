//! A random program of several source files, as plain data and as LLVM IR.

use std::collections::BTreeSet;
use std::fmt::Write;

/// Few, so that local and exported names collide.
const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "a.1", "b.1", "b.2"];
/// Every function may call it, and none defines it.
pub const MISSING: &str = "missing";

/// The input, read as a sequence of decisions. Past its end, each is 0.
pub struct Choices<'a>(pub std::slice::Iter<'a, u8>);

impl Choices<'_> {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.next().map_or(0, |&byte| usize::from(byte) % limit)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kernel {
        sub_group: Option<u32>,
    },
    Function,
    /// The target of every call through a pointer.
    Callback,
    Virtual {
        set: u8,
    },
    /// It holds the addresses of the functions that it uses.
    Vtable,
    /// It points into the function that it uses.
    Alias,
    Constant,
    Writable,
    DeviceGlobal {
        has_image_scope: bool,
    },
}

impl Kind {
    pub fn is_function(self) -> bool {
        matches!(self, Self::Kernel { .. } | Self::Function | Self::Callback | Self::Virtual { .. })
    }

    pub fn is_state(self) -> bool {
        matches!(self, Self::Writable | Self::DeviceGlobal { has_image_scope: true })
    }
}

/// Its index is its id, which the IR carries as an attribute or as the variable's first word.
#[derive(Debug)]
pub struct Symbol {
    unit: usize,
    pub name: String,
    pub kind: Kind,
    pub is_local: bool,
    pub uses: Vec<usize>,
    pub needs_fp64: bool,
    pub needs_fp16: bool,
    pub calls_missing: bool,
    calls_pointer: bool,
}

pub struct Model {
    /// For each file, whether a SYCL compiler annotated it.
    pub units: Vec<bool>,
    pub symbols: Vec<Symbol>,
}

impl Model {
    pub fn new(choices: &mut Choices) -> Self {
        let units = (0..=choices.below(3)).map(|_| !choices.one_in(4)).collect();
        let mut model = Self { units, symbols: Vec::new() };
        (0..4 + choices.below(20)).for_each(|_| model.add_symbol(choices));
        for user in 0..model.symbols.len() {
            let usable: Vec<_> = model.ids().filter(|&used| model.may_use(user, used)).collect();
            let count = match model.symbols[user].kind {
                _ if usable.is_empty() => 0,
                Kind::Alias => 1,
                _ => choices.below(4),
            };
            model.symbols[user].uses = (0..count).map(|_| choices.pick(&usable)).collect();
        }
        model
    }

    pub fn ids(&self) -> std::ops::Range<usize> {
        0..self.symbols.len()
    }

    fn add_symbol(&mut self, choices: &mut Choices) {
        let unit = choices.below(self.units.len());
        let kind = match (choices.below(16), self.units[unit]) {
            (0..5, _) => Kind::Kernel { sub_group: choices.pick(&[None, None, Some(8), Some(16)]) },
            (5, _) => Kind::Constant,
            (6, _) => Kind::Writable,
            (7, _) => Kind::Vtable,
            (8, _) => Kind::Alias,
            (9, true) => Kind::Callback,
            (10 | 11, true) => Kind::Virtual { set: choices.pick(&[1, 2]) },
            (12, true) => Kind::DeviceGlobal { has_image_scope: choices.one_in(3) },
            _ => Kind::Function,
        };
        let is_local = match kind {
            Kind::Kernel { .. } | Kind::Callback => false,
            Kind::Vtable | Kind::Alias => true,
            _ => choices.one_in(2),
        };
        let wanted = choices.pick(&NAMES);
        let clashes = |other: &Symbol| {
            other.name == wanted && (other.unit == unit || !(other.is_local || is_local))
        };
        let is_taken = self.symbols.iter().any(clashes);
        let mut flag = |count| kind.is_function() && choices.one_in(count);
        self.symbols.push(Symbol {
            unit,
            name: if is_taken { format!("s{}", self.symbols.len()) } else { wanted.to_owned() },
            kind,
            is_local,
            uses: Vec::new(),
            needs_fp64: flag(6),
            needs_fp16: flag(8),
            calls_missing: flag(20),
            calls_pointer: flag(8),
        });
    }

    fn may_use(&self, user: usize, used: usize) -> bool {
        let (user, used) = (&self.symbols[user], &self.symbols[used]);
        let is_hidden = self.symbols.iter().any(|it| it.unit == user.unit && it.name == used.name);
        let is_plain = matches!(used.kind, Kind::Function | Kind::Virtual { .. });
        (used.unit == user.unit || !(used.is_local || is_hidden))
            && match user.kind {
                Kind::Alias => is_plain && used.unit == user.unit,
                Kind::Vtable => is_plain,
                kind => kind.is_function() && !matches!(used.kind, Kind::Kernel { .. }),
            }
    }

    /// `root` and what it reaches, through the symbols that `enters` accepts.
    pub fn reach(&self, root: usize, enters: impl Fn(Kind) -> bool) -> BTreeSet<usize> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(id) = pending.pop() {
            let symbol = &self.symbols[id];
            if found.insert(id) {
                let is_called =
                    |&it: &usize| symbol.calls_pointer && self.symbols[it].kind == Kind::Callback;
                let next = symbol.uses.iter().copied().chain(self.ids().filter(is_called));
                pending.extend(next.filter(|&used| enters(self.symbols[used].kind)));
            }
        }
        found
    }

    pub fn ir(&self, unit: usize) -> String {
        let mut text = format!(
            "target triple = \"spir64-unknown-unknown\"\ndeclare spir_func void @{MISSING}()\n\
             !0 = !{{}}\n!1 = !{{i32 5}}\n!2 = !{{i32 6}}\n!3 = !{{i32 5, i32 6}}\n\
             !8 = !{{i32 8}}\n!16 = !{{i32 16}}\n"
        );
        let own = || self.ids().filter(|&id| self.symbols[id].unit == unit);
        let used: BTreeSet<_> = own().flat_map(|id| &self.symbols[id].uses).collect();
        for Symbol { name, kind, .. } in
            used.into_iter().map(|&id| &self.symbols[id]).filter(|it| it.unit != unit)
        {
            let _ = match kind {
                Kind::Constant => writeln!(text, "@{name} = external constant i32"),
                _ if kind.is_function() => writeln!(text, "declare {}", signature(name, *kind)),
                _ => writeln!(text, "@{name} = external global i32"),
            };
        }
        text.extend(own().map(|id| self.definition(id) + "\n"));
        text
    }

    fn definition(&self, id: usize) -> String {
        let Symbol { name, kind, is_local, uses, .. } = &self.symbols[id];
        let linkage = if *is_local { "internal" } else { "" };
        let addresses = uses.iter().map(|&used| format!("ptr @{}", self.symbols[used].name));
        let addresses: Vec<_> = addresses.collect();
        let variable = match *kind {
            Kind::Vtable => {
                let array = format!("[{} x ptr]", addresses.len());
                format!(
                    "constant {{i32, {array}}} {{i32 {id}, {array} [{}]}}",
                    addresses.join(", ")
                )
            }
            Kind::Alias if !uses.is_empty() => {
                format!("alias i8, getelementptr (i8, {}, i32 4)", addresses[0])
            }
            Kind::Constant | Kind::Alias => format!("constant i32 {id}"),
            Kind::Writable => format!("global i32 {id}"),
            Kind::DeviceGlobal { has_image_scope } => format!(
                r#"global i32 {id} "sycl-device-global-size"="4" "sycl-unique-id"="{id}" "sycl-device-image-scope"="{has_image_scope}""#
            ),
            _ => return format!("define {linkage} {}", self.function(id)),
        };
        format!("@{name} = {linkage} {variable}")
    }

    fn function(&self, id: usize) -> String {
        let symbol = &self.symbols[id];
        let (unit, is_sycl) = (symbol.unit, self.units[symbol.unit]);
        let marks = usize::from(symbol.needs_fp16) + 2 * usize::from(symbol.needs_fp64);
        let mut parts = vec![signature(&symbol.name, symbol.kind), format!(r#""id"="{id}""#)];
        let mut add = |wanted: bool, part: &str| parts.extend(wanted.then(|| part.to_owned()));
        add(is_sycl, r#""sycl-optlevel"="2""#);
        add(is_sycl && !symbol.is_local, &format!(r#""sycl-module-id"="{unit}""#));
        match symbol.kind {
            Kind::Callback => add(true, r#""referenced-indirectly""#),
            Kind::Virtual { set } => add(true, &format!(r#""indirectly-callable"="{set}""#)),
            Kind::Kernel { sub_group: Some(size) } => {
                add(true, &format!("!intel_reqd_sub_group_size !{size}"));
            }
            _ => {}
        }
        add(is_sycl, &format!("!sycl_used_aspects !{marks}"));
        add(true, "{");
        add(symbol.needs_fp64, "fadd double 1.0, 2.0");
        add(symbol.needs_fp16, "fadd half 1.0, 2.0");
        add(symbol.calls_missing, &format!("call spir_func void @{MISSING}()"));
        add(
            symbol.calls_pointer,
            "%callee = load ptr, ptr null  call spir_func void %callee(i8 0)",
        );
        for Symbol { name, kind, .. } in symbol.uses.iter().map(|&used| &self.symbols[used]) {
            add(
                kind.is_function(),
                &format!("call {}", signature(name, *kind).replace("(i8)", "(i8 0)")),
            );
            add(!kind.is_function(), &format!("load i8, ptr @{name}"));
        }
        parts.join(" ") + " ret void }"
    }
}

fn signature(name: &str, kind: Kind) -> String {
    match kind {
        Kind::Kernel { .. } => format!("spir_kernel void @{name}()"),
        Kind::Callback => format!("spir_func void @{name}(i8)"),
        _ => format!("spir_func void @{name}()"),
    }
}
