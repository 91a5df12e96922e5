//! Bytes to a tree of YAML nodes that know their place, within fixed limits.
//!
//! The tree is built from parser events because deserializing would lose what users need from
//! us: the place of every key and item, and targets that are repeated.

use std::char::REPLACEMENT_CHARACTER;
use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use crate::diagnostic::{Place, Result};

pub const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 16;
/// With every alias replaced by what it names; a node counts as its text and one byte more.
const MAX_EXPANDED_BYTES: usize = 4 * MAX_FILE_BYTES;
const MAX_SCALAR_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    Scalar(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub fn text(&self, expected: &str) -> Result<&str> {
        self.exact_text(expected).map(str::trim)
    }

    pub fn exact_text(&self, expected: &str) -> Result<&str> {
        match &self.value {
            Value::Scalar(text) => Ok(text),
            _ => Err(self.is_not(expected)),
        }
    }

    pub fn is_not(&self, expected: &str) -> crate::diagnostic::Problem {
        let found = match &self.value {
            Value::Null => "nothing".to_owned(),
            Value::Scalar(text) => format!("`{}`", text.chars().take(60).collect::<String>()),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        self.place.problem(format!("expected {expected}, found {found}"))
    }

    /// A mapping's pairs, without those that `<<` merges in. An empty node has none.
    pub fn pairs(&self, expected: &str) -> Result<&[(Node, Node)]> {
        match &self.value {
            Value::Map(pairs) => Ok(pairs),
            Value::Null => Ok(&[]),
            _ => Err(self.is_not(expected)),
        }
    }
}

/// The root of each document in the file.
pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<Node>> {
    if bytes.len() > MAX_FILE_BYTES {
        let message = format!("the file is larger than the limit of {MAX_FILE_BYTES} bytes");
        return Err(Place::START.problem(message));
    }
    let text = decode(bytes)?;
    let mut tree = Tree::default();
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| {
            place_of(error.marker()).problem(format!("not valid YAML: {}", error.info()))
        })?;
        tree.take(event, place_of(&span.start))?;
    }
    Ok(tree.roots)
}

pub(crate) fn check_length(text: &str, place: Place) -> Result<()> {
    if text.len() > MAX_SCALAR_BYTES {
        let message = format!("this text is longer than the limit of {MAX_SCALAR_BYTES} bytes");
        return Err(place.problem(message));
    }
    Ok(())
}

fn place_of(marker: &Marker) -> Place {
    Place { line: marker.line(), column: marker.col() + 1 }
}

fn place_after(text: &str) -> Place {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    Place { line: text.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
}

/// UTF-8, or UTF-16 with its byte order mark.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find('\0') {
        let message = "not a text file: it holds a zero byte; save the file as UTF-8";
        return Err(place_after(&text[..at]).problem(message));
    }
    if is_malformed {
        let place = place_after(text.split(REPLACEMENT_CHARACTER).next().unwrap_or_default());
        return Err(place.problem("this character is not UTF-8; save the file as UTF-8"));
    }
    // Text that is copied from a web page has no-break spaces where YAML needs plain ones.
    Ok(text.replace('\u{a0}', " "))
}

/// How large a node is once its aliases are expanded.
#[derive(Clone, Copy)]
struct Weight {
    bytes: usize,
    depth: usize,
}

struct Unfinished {
    place: Place,
    anchor: usize,
    children: Vec<Node>,
    weight: Weight,
}

#[derive(Default)]
struct Tree {
    roots: Vec<Node>,
    open: Vec<Unfinished>,
    anchors: HashMap<usize, (Value, Weight)>,
    expanded_bytes: usize,
}

impl Tree {
    const NO_ANCHOR: usize = 0;

    fn take(&mut self, event: Event, place: Place) -> Result<()> {
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                check_length(&value, place)?;
                let weight = Weight { bytes: value.len() + 1, depth: 0 };
                self.count(weight, place)?;
                let null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                let value = if null { Value::Null } else { Value::Scalar(Rc::from(&*value)) };
                self.add(Node { place, value }, anchor_id, weight);
            }
            Event::Alias { anchor_id, .. } => {
                let named = self.anchors.get(&anchor_id).cloned();
                let (value, weight) =
                    named.ok_or_else(|| place.problem("this alias is inside its own anchor"))?;
                self.count(weight, place)?;
                self.add(Node { place, value }, Self::NO_ANCHOR, weight);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let weight = Weight { bytes: 1, depth: 1 };
                self.count(weight, place)?;
                self.open.push(Unfinished { place, anchor: anchor_id, children: vec![], weight });
            }
            Event::SequenceEnd { .. } => self.close(|items| Value::List(items.into())),
            Event::MappingEnd { .. } => self.close(|children| {
                let mut children = children.into_iter();
                Value::Map(std::iter::from_fn(|| children.next().zip(children.next())).collect())
            }),
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, weight: Weight, place: Place) -> Result<()> {
        self.expanded_bytes += weight.bytes;
        if self.open.len() + weight.depth > MAX_DEPTH {
            Err(place.problem(format!("nesting is deeper than the limit of {MAX_DEPTH} levels")))
        } else if self.expanded_bytes > MAX_EXPANDED_BYTES {
            let limit = format!("the limit of {MAX_EXPANDED_BYTES} bytes");
            Err(place.problem(format!("aliases expand the file beyond {limit}")))
        } else {
            Ok(())
        }
    }

    fn close(&mut self, finish: impl FnOnce(Vec<Node>) -> Value) {
        if let Some(Unfinished { place, anchor, children, weight }) = self.open.pop() {
            self.add(Node { place, value: finish(children) }, anchor, weight);
        }
    }

    fn add(&mut self, node: Node, anchor: usize, weight: Weight) {
        if anchor != Self::NO_ANCHOR {
            self.anchors.insert(anchor, (node.value.clone(), weight));
        }
        let Some(parent) = self.open.last_mut() else { return self.roots.push(node) };
        parent.weight.bytes += weight.bytes;
        parent.weight.depth = parent.weight.depth.max(weight.depth + 1);
        parent.children.push(node);
    }
}
