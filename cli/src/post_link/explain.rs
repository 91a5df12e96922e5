//! `-explain`: prints why kernels need an aspect.

use std::fmt::Write;

use anyhow::Result;
use fatlink_device_config::{all_aspects, aspect_by_name, aspect_label};
use fatlink_image_format::AspectId;
use fatlink_post_link::{Cause, Explanation, Program};

use super::report::short_name;
use crate::{UsageError, console};

const ALL: &str = "all";
/// How much of each end of a long chain is shown.
const CHAIN_END: usize = 12;

pub fn print(program: &Program, names: &[String]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let wanted = names
        .iter()
        .filter(|name| *name != ALL)
        .map(|name| aspect(name))
        .collect::<Result<Vec<_>, _>>()?;
    let explanations =
        program.explain(|aspect| wanted.len() < names.len() || wanted.contains(&aspect));
    if explanations.is_empty() {
        console::note(format_args!(
            "no kernel needs {}",
            if wanted.is_empty() { "an aspect".into() } else { names.join(" or ") }
        ));
    }
    explanations.iter().for_each(|explanation| console::note(text(explanation)));
    Ok(())
}

fn aspect(name: &str) -> Result<AspectId, UsageError> {
    aspect_by_name(name).ok_or_else(|| {
        let nearest = all_aspects()
            .map(|(_, known)| known)
            .min_by_key(|known| strsim::levenshtein(known, name));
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
        Cause::Declared => line(format_args!("declared with [[sycl::device_has]]")),
        Cause::Marked => line(format_args!(
            "marked by the compiler, for a type or built-in that the source uses"
        )),
        Cause::Code(places) if places.is_empty() => {
            line(format_args!("used in its code; compile with -g for the line"))
        }
        Cause::Code(places) => {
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
