//! The coverage of each file on each device, as bars.

use fatlink_catalog::Counts;
use fatlink_image_format::words::escape;
use maud::{Markup, html};

use super::page::base_name;

/// The class and the words for each of [`Counts::all`].
const OUTCOMES: [(&str, &str); 4] =
    [("native", "native"), ("jit", "JIT"), ("unsupported", "unsupported"), ("no-image", "missing")];

pub struct Matrix<'a> {
    /// The name that its owner knows, then its target.
    pub devices: Vec<(&'a str, &'a str)>,
    /// Each path, with its counts on each device.
    pub files: Vec<(&'a str, &'a [Counts])>,
}

pub fn matrix(matrix: &Matrix) -> Markup {
    html! {
        section {
            h2 { "Coverage of each file" }
            p { @for (class, words) in OUTCOMES { i.key.(class) {} (words) } }
            .scroll { table.matrix {
                tr {
                    th {}
                    @for (label, target) in &matrix.devices {
                        th title=(escape(target)) { @for part in escape(label).split_inclusive('_') { (part) wbr; } }
                    }
                }
                @for (path, counts) in &matrix.files {
                    tr {
                        th title=(escape(path)) { code { (base_name(path)) } }
                        @for &own in *counts { (bar(own)) }
                    }
                }
            } }
        }
    }
}

fn bar(counts: Counts) -> Markup {
    let present = OUTCOMES.into_iter().zip(counts.all()).filter(|&(_, number)| number > 0);
    html! {
        td {
            .bar { @for ((class, _), number) in present.clone() { i.(class) style={ "flex:" (number) } {} } }
            @for ((_, words), number) in present { (number) "\u{a0}" (words) " " }
        }
    }
}
