//! `-explain`: says why kernels need an aspect.

use std::fmt::Write;

use fatlink_device_config::{all_aspects, aspect_by_name, aspect_label};
use fatlink_image_format::AspectId;
use fatlink_image_format::words::{join, nearest, short_name};
use fatlink_post_link::{AspectOrigin, Explanation, Program};

use crate::UsageError;
use crate::messages::{Level, Observer};

const ALL: &str = "all";
/// How much of each end of a long chain is shown.
const CHAIN_END: usize = 12;

/// The aspects that the user asks about.
pub enum Wanted {
    All,
    These(Vec<AspectId>),
}

impl Wanted {
    pub fn new(names: &[String]) -> Result<Self, UsageError> {
        let named = names.iter().filter(|name| *name != ALL).map(|name| aspect(name));
        let named = named.collect::<Result<Vec<_>, _>>()?;
        Ok(if named.len() < names.len() { Self::All } else { Self::These(named) })
    }

    pub(crate) fn explain(&self, program: &Program, observer: &dyn Observer) {
        let (explanations, subject) = match self {
            Self::All => (program.explain(|_| true), "an aspect".to_owned()),
            Self::These(aspects) if aspects.is_empty() => return,
            Self::These(aspects) => {
                (program.explain(|aspect| aspects.contains(&aspect)), join(aspects, " or "))
            }
        };
        if explanations.is_empty() {
            observer.say(Level::Note, &format!("no kernel needs {subject}"));
        }
        explanations.iter().for_each(|explanation| observer.say(Level::Note, &text(explanation)));
    }
}

fn aspect(name: &str) -> Result<AspectId, UsageError> {
    aspect_by_name(name).ok_or_else(|| {
        let nearest = nearest(name, all_aspects().map(|(_, known)| known));
        UsageError(format!(
            "-explain: unknown aspect '{name}'; did you mean '{}'?",
            nearest.unwrap_or(ALL)
        ))
    })
}

fn text(Explanation { aspect, chain, cause }: &Explanation) -> String {
    let mut text = format!("{} needs aspect {}", short_name(&chain[0]), aspect_label(*aspect));
    let mut line = |line: std::fmt::Arguments| write!(text, "\n  {line}").expect("strings grow");
    let skipped = CHAIN_END..chain.len().saturating_sub(CHAIN_END);
    for (depth, function) in chain.iter().enumerate().skip(1) {
        if !skipped.contains(&depth) {
            line(format_args!("through {}", short_name(function)));
        } else if depth == skipped.start {
            line(format_args!("through {} more", skipped.len()));
        }
    }
    match cause {
        AspectOrigin::Declared => line(format_args!("declared with [[sycl::device_has]]")),
        AspectOrigin::Marked => line(format_args!(
            "marked by the compiler, for a type or built-in that the source uses"
        )),
        AspectOrigin::Code(places) if places.is_empty() => {
            line(format_args!("used in its code; compile with -g for the line"))
        }
        AspectOrigin::Code(places) => {
            for (depth, place) in places.iter().enumerate() {
                line(format_args!(
                    "{} {}:{}",
                    if depth == 0 { "used at" } else { "inlined at" },
                    place.file,
                    place.line
                ));
            }
        }
    }
    text
}
