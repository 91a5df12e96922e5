//! Why an action missed the cache: what differs from the last time that such an action was built.

use std::fmt;

use fatlink_store::{Key, KeyBuilder, Store};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::key::Parts;
use crate::{Action, Blob};

/// DPC++ records its command line in debug info, but fatlink drops one that has a prefix map.
const RECORDED_COMMAND_LINE: &[u8] = b" --driver-mode=";
const MAX_SHOWN: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    CacheOff,
    Uncacheable(String),
    /// Nothing was built before under this label or from these inputs.
    New,
    /// The same action was built before, and its entry is gone or damaged.
    Evicted,
    /// The names of the files that changed.
    Tool(Vec<String>),
    Variables(Vec<String>),
    Arguments {
        added: Vec<String>,
        removed: Vec<String>,
    },
    Input,
    /// The input has debug info that was compiled with no prefix map.
    NamesCheckout,
}

#[derive(Serialize, Deserialize)]
struct Record {
    parts: Parts,
    inputs: Vec<String>,
}

/// The parts of recent keys, under each action's label and under its inputs.
pub struct History(pub Store);

impl History {
    /// Explains the miss, and records the action for the next one.
    pub fn explain(&self, action: &Action, parts: &Parts) -> Vec<Miss> {
        let inputs = action.inputs.iter().map(|input| input.digest().to_string()).collect();
        let now = Record { parts: parts.clone(), inputs };
        let key = |by: &str| {
            KeyBuilder::new("history 1").add(action.command.tool.name()).add(by).finish()
        };
        let keys = [key(&action.label), key(&now.inputs.concat())];
        let load = |key: &Key| serde_json::from_slice::<Record>(&self.0.peek(key)?).ok();
        let before = keys.iter().find_map(load);
        let payload = serde_json::to_vec(&now).expect("strings can be written");
        for key in &keys {
            self.0.put(key, &payload);
        }

        let mut misses = before.map_or(vec![Miss::New], |before| before.differences(&now));
        let is_unmapped = |input: &Blob| memmem::find(input, RECORDED_COMMAND_LINE).is_some();
        if misses.iter().any(|miss| matches!(miss, Miss::New | Miss::Input))
            && action.inputs.iter().any(is_unmapped)
        {
            misses.push(Miss::NamesCheckout);
        }
        misses
    }
}

impl Record {
    fn differences(&self, now: &Self) -> Vec<Miss> {
        let (old, new) = (&self.parts, &now.parts);
        let shown = |arguments: Vec<&String>| {
            let first_line =
                |text: &String| text.lines().next().unwrap_or_default().replace('\t', "");
            arguments.into_iter().map(first_line).collect()
        };
        let arguments = || Miss::Arguments {
            added: shown(only_in(&new.arguments, &old.arguments)),
            removed: shown(only_in(&old.arguments, &new.arguments)),
        };
        let misses = [
            (old.tool != new.tool).then(|| Miss::Tool(changed(&old.tool, &new.tool))),
            (old.variables != new.variables)
                .then(|| Miss::Variables(changed(&old.variables, &new.variables))),
            (old.arguments != new.arguments).then(arguments),
            (self.inputs != now.inputs).then_some(Miss::Input),
        ];
        let misses: Vec<_> = misses.into_iter().flatten().collect();
        if misses.is_empty() { vec![Miss::Evicted] } else { misses }
    }
}

fn only_in<'a, T: PartialEq>(these: &'a [T], others: &[T]) -> Vec<&'a T> {
    these.iter().filter(|item| !others.contains(item)).collect()
}

fn changed(old: &[(String, String)], new: &[(String, String)]) -> Vec<String> {
    let differing = only_in(old, new).into_iter().chain(only_in(new, old));
    let mut names: Vec<_> = differing.map(|(name, _)| name.clone()).collect();
    names.sort();
    names.dedup();
    names
}

impl fmt::Display for Miss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let list = |items: &[String]| match items.len().saturating_sub(MAX_SHOWN) {
            0 => items.join(", "),
            more => format!("{} and {more} more", items[..MAX_SHOWN].join(", ")),
        };
        match self {
            Self::CacheOff => write!(out, "the cache is off"),
            Self::Uncacheable(reason) => write!(out, "it is never cached, as {reason}"),
            Self::New => write!(out, "it was not built before"),
            Self::Evicted => write!(out, "nothing changed, but its entry was evicted or damaged"),
            Self::Tool(files) => write!(out, "the tool changed ({})", list(files)),
            Self::Variables(names) => write!(out, "a variable changed ({})", list(names)),
            Self::Arguments { added, removed } => match (&added[..], &removed[..]) {
                ([], []) => write!(out, "the order of the arguments changed"),
                _ if added == removed => write!(out, "a file changed ({})", list(added)),
                (_, []) => write!(out, "an argument was added ({})", list(added)),
                ([], _) => write!(out, "an argument was removed ({})", list(removed)),
                _ => write!(out, "an argument changed (from {} to {})", list(removed), list(added)),
            },
            Self::Input => write!(out, "its input changed"),
            Self::NamesCheckout => write!(
                out,
                "its debug info names this checkout, so other checkouts can share it only if it is \
                 compiled with -ffile-prefix-map=CHECKOUT=."
            ),
        }
    }
}
