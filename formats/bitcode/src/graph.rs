//! Which symbols each symbol's code or initializer refers to. Metadata makes no edges.

use crate::codes::function;
use crate::operand::{Class, Operand};
use crate::{Module, SymbolId};

pub struct Graph {
    /// Where each symbol's edges start, and one more for the end.
    starts: Vec<usize>,
    edges: Vec<SymbolId>,
}

impl Graph {
    pub fn new(module: &Module) -> Self {
        let mut graph = Self { starts: vec![0], edges: Vec::new() };
        // One more than the last symbol that was found to use each.
        let mut symbol_user = vec![0; module.symbols.len()];
        let mut constant_user = vec![0; module.constants.len()];
        let mut pending: Vec<Operand> = Vec::new();
        for (user, symbol) in (1u32..).zip(&module.symbols) {
            let body =
                symbol.body.map_or(&[][..], |body| &module.body_records[body.instructions.range()]);
            let code = body.iter().filter(|record| record.code != function::DEBUG_VALUE_SIMPLE);
            for &record in code.chain([&symbol.record]) {
                pending.extend(
                    module
                        .operands(record)
                        .iter()
                        .filter(|&&operand| module.mentions_symbols(operand)),
                );
            }
            let mut next = 0;
            while let Some(&operand) = pending.get(next) {
                next += 1;
                let index = operand.index() as usize;
                if operand.class() == Class::Symbol {
                    if std::mem::replace(&mut symbol_user[index], user) != user {
                        graph.edges.push(SymbolId(operand.index()));
                    }
                } else if std::mem::replace(&mut constant_user[index], user) != user {
                    let parts = module.operands(module.constants[index].record);
                    pending.extend(parts.iter().filter(|&&part| module.mentions_symbols(part)));
                }
            }
            pending.clear();
            graph.starts.push(graph.edges.len());
        }
        graph
    }

    /// With `more` edges from each symbol, after its own.
    pub fn extended<More: IntoIterator<Item = SymbolId>>(
        &self,
        mut more: impl FnMut(SymbolId) -> More,
    ) -> Self {
        let mut graph = Self { starts: vec![0], edges: Vec::new() };
        for symbol in self.symbols() {
            let own = self.uses(symbol);
            graph.edges.extend(own);
            graph.edges.extend(more(symbol).into_iter().filter(|added| !own.contains(added)));
            graph.starts.push(graph.edges.len());
        }
        graph
    }

    /// A graph in which each symbol leads to its users, in the module's order.
    pub fn reversed(&self) -> Self {
        let mut starts = vec![0; self.starts.len()];
        self.edges.iter().for_each(|used| starts[used.index() + 1] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let (mut free, mut edges) = (starts.clone(), self.edges.clone());
        for user in self.symbols() {
            for used in self.uses(user) {
                edges[free[used.index()]] = user;
                free[used.index()] += 1;
            }
        }
        Self { starts, edges }
    }

    fn symbols(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (0..self.starts.len() as u32 - 1).map(SymbolId)
    }

    /// Each once, in an order that depends on this symbol alone.
    pub fn uses(&self, symbol: SymbolId) -> &[SymbolId] {
        &self.edges[self.starts[symbol.index()]..self.starts[symbol.index() + 1]]
    }

    pub fn walker(&self) -> Walker {
        Walker { seen: vec![false; self.starts.len() - 1] }
    }
}

/// Scratch space for walks, so that each costs what it finds and not the size of the module.
pub struct Walker {
    seen: Vec<bool>,
}

impl Walker {
    /// The roots, then what they reach, breadth first.
    pub fn reach<Edges: IntoIterator<Item = SymbolId>>(
        &mut self,
        roots: impl IntoIterator<Item = SymbolId>,
        mut edges: impl FnMut(SymbolId) -> Edges,
    ) -> Vec<SymbolId> {
        let mut is_new =
            |symbol: &SymbolId| !std::mem::replace(&mut self.seen[symbol.index()], true);
        let mut found: Vec<_> = roots.into_iter().filter(&mut is_new).collect();
        let mut next = 0;
        while let Some(&symbol) = found.get(next) {
            found.extend(edges(symbol).into_iter().filter(&mut is_new));
            next += 1;
        }
        found.iter().for_each(|symbol| self.seen[symbol.index()] = false);
        found
    }
}
