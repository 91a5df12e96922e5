//! What `inspect` prints for people.

use anyhow::Result;
use fatlink_device_config::DeviceConfig;
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::decode;
use crate::image_table::{Entry, ImageTable, KernelSize, Presence};
use fatlink_image_format::words::{self, count, join};
use fatlink_report::Align::{Left, Right};
use fatlink_report::{Cell, Page, Tone};

pub fn summary(page: &mut Page, table: &ImageTable, matrix_follows: bool) {
    let (all, targets) = (table.totals(), table.totals_by_target());
    let unpacked = if all.size > all.stored_size {
        format!(" ({} uncompressed)", words::bytes(all.size))
    } else {
        String::new()
    };
    let (path, stored) = (table.path.display(), words::bytes(all.stored_size));
    let (images, kernels) = (count(all.images, "image"), count(table.kernels.len(), "kernel"));
    let headline = format!("{path}: {}, {images}, {kernels}, {stored}{unpacked}", table.kind);
    page.line(headline, Tone::Heading);
    page.gap();
    let columns = [
        ("TARGET", Left),
        ("IMAGES", Right),
        ("KERNELS", Right),
        ("PLACEHOLDERS", Right),
        ("BYTES", Right),
        ("CODE", Left),
    ];
    let flag = |number: usize, odd| {
        Cell(number.to_string(), if odd { Tone::Attention } else { Tone::Plain })
    };
    let rows = targets.iter().map(|(target, totals)| {
        vec![
            target.into(),
            totals.images.into(),
            flag(totals.kernels, totals.kernels < table.kernels.len()),
            flag(totals.placeholders, totals.placeholders > 0),
            words::bytes(totals.stored_size).into(),
            join(totals.contents.iter().map(|content| decode::describe(content)), "; ").into(),
        ]
    });
    page.table(&columns, rows);
    if !matrix_follows && targets.values().any(|totals| totals.kernels < table.kernels.len()) {
        let hint = "Some kernels have no code for some targets; --kernels shows which.";
        page.gap().line(hint, Tone::Attention);
    }
}

pub fn kernels(page: &mut Page, table: &ImageTable) {
    let (targets, matrix) = table.matrix();
    let titles = targets.iter().copied().chain(["KERNEL"]);
    let rows = matrix.into_par_iter().enumerate().map(|(kernel, present)| {
        let cells = (0..targets.len()).map(|column| match present.get(&column) {
            Some(Presence::Code) => Cell("yes".into(), Tone::Good),
            Some(Presence::Placeholder) => Cell("placeholder".into(), Tone::Attention),
            Some(Presence::Absent) => Cell("absent".into(), Tone::Attention),
            None => Cell("-".into(), Tone::Faint),
        });
        cells.chain([page.name(table.kernels[kernel]).into()]).collect()
    });
    let rows: Vec<_> = rows.collect();
    page.table(&Vec::from_iter(titles.map(|title| (title, Left))), rows);
}

/// Kernels under what they need, since thousands usually share a handful of requirements.
pub fn requirements(page: &mut Page, table: &ImageTable) {
    let mut groups: IndexMap<_, IndexMap<usize, IndexSet<&str>>> = IndexMap::new();
    let mut targets_of = vec![IndexSet::new(); table.kernels.len()];
    for entry in &table.entries {
        let needs = entry.image.requirements();
        let group = groups.entry(decode::requirement_phrases(&needs)).or_default();
        for &kernel in &entry.kernels {
            group.entry(kernel).or_default().insert(entry.label());
            targets_of[kernel].insert(entry.label());
        }
    }
    groups.sort_keys();
    for (phrases, kernels) in groups.into_iter().filter(|(_, kernels)| !kernels.is_empty()) {
        let needs = if phrases.is_empty() { "nothing".into() } else { phrases.join(", ") };
        page.line(format!("Needs {needs}: {}", count(kernels.len(), "kernel")), Tone::Heading);
        for (kernel, targets) in kernels {
            let name = page.name(table.kernels[kernel]);
            if targets.len() == targets_of[kernel].len() {
                page.line(format!("  {name}"), Tone::Plain)
            } else {
                page.line(format!("  {name} (on {})", join(targets, "; ")), Tone::Plain)
            }
        }
    }
}

fn image_heading(page: &mut Page, entry: &Entry) {
    let placeholder = if entry.placeholder { ", placeholder" } else { "" };
    page.line(format!("Image {}: {}{placeholder}", entry.index, entry.label()), Tone::Heading);
}

pub fn images(page: &mut Page, table: &ImageTable, config: &DeviceConfig) -> Result<()> {
    for entry in &table.entries {
        let image = entry.image;
        image_heading(page, entry);
        let mut size = format!("{} bytes at offset {:#x}", image.stored.len(), image.offset);
        if image.is_compressed() {
            size += &format!(", compressed from {}", entry.size);
        }
        let needs = decode::requirement_phrases(&image.requirements());
        let mut facts = vec![
            ("in", image.member.as_deref().unwrap_or_default().to_owned()),
            ("code", decode::describe(&entry.content)),
            ("stored", size),
            match image.module_member() {
                Some(member) => ("module", member.module.to_string()),
                None => ("DPC++ release", image.releases().to_string()),
            },
            ("needs", needs.join(", ")),
            ("compile options", image.sycl().compile_options.to_string()),
            ("link options", image.sycl().link_options.to_string()),
        ];
        if let Some(module) = table.spirv(entry)? {
            facts.extend([
                ("version", format!("{}.{}", module.version.0, module.version.1)),
                ("capabilities", module.capabilities.join(", ")),
                ("extensions", module.extensions.join(", ")),
                ("entry points", module.entry_points.len().to_string()),
            ]);
        }
        let title = |kernel| {
            if entry.placeholder || entry.has_code(kernel) { "kernel" } else { "absent kernel" }
        };
        facts.extend(
            entry
                .kernels
                .iter()
                .map(|&kernel| table.kernels[kernel])
                .map(|kernel| (title(kernel), page.name(kernel))),
        );
        facts.extend(entry.functions().map(|function| ("function", page.name(function))));
        for (title, text) in facts.into_iter().filter(|(_, text)| !text.is_empty()) {
            page.line(format!("  {title:<16} {text}"), Tone::Plain);
        }
        for binary in table.machine_code(entry, config)? {
            let options = binary
                .build_options
                .map(|options| format!(", built with {options}"))
                .unwrap_or_default();
            page.line(format!("  {:<16} {}{options}", "machine code", binary.target), Tone::Plain);
            for kernel in
                binary.kernels.iter().filter(|kernel| table.kernels.contains(kernel.name.as_str()))
            {
                let (registers, spilled, name) =
                    (kernel.registers, kernel.spilled_bytes, page.name(&kernel.name));
                let tone = if spilled > 0 { Tone::Attention } else { Tone::Plain };
                let local = kernel
                    .local_bytes
                    .map(|bytes| format!(", {bytes:>5} local"))
                    .unwrap_or_default();
                page.line(
                    format!(
                        "    {registers:>3} registers, {spilled:>5} bytes spilled{local}: {name}"
                    ),
                    tone,
                );
            }
        }
    }
    Ok(())
}

pub fn properties(page: &mut Page, table: &ImageTable) {
    for entry in &table.entries {
        image_heading(page, entry);
        for (name, set) in decode::properties(&entry.image.properties(), entry.image.releases()) {
            page.line(format!("  [{name}]"), Tone::Faint);
            for (key, value) in &set {
                let value = serde_json::to_string(value).unwrap_or_default();
                page.line(format!("    {} = {value}", page.name(key)), Tone::Plain);
            }
        }
    }
}

pub fn spec_constants(page: &mut Page, table: &ImageTable, mangled: bool) -> Result<()> {
    let mut rows = Vec::new();
    for entry in &table.entries {
        for constant in table.spec_constants(entry)? {
            rows.push(vec![
                entry.index.into(),
                entry.label().into(),
                constant.index.into(),
                join(constant.leaves.iter().map(|leaf| leaf.id), ",").into(),
                constant.size.into(),
                decode::default_value(&constant).into(),
                if mangled { constant.name } else { decode::constant_name(&constant.name) }.into(),
            ]);
        }
    }
    let columns = [
        ("IMAGE", Right),
        ("TARGET", Left),
        ("INDEX", Right),
        ("IDS", Left),
        ("SIZE", Right),
        ("DEFAULT", Left),
        ("CONSTANT", Left),
    ];
    if rows.is_empty() {
        page.line("No specialization constants.", Tone::Plain)
    } else {
        page.table(&columns, rows)
    }
    Ok(())
}

pub fn largest(page: &mut Page, table: &ImageTable, limit: usize) -> Result<()> {
    let row = |size: KernelSize| {
        let about = if size.estimated { "~" } else { "" };
        let bytes = format!("{about}{}", words::bytes(size.bytes));
        vec![bytes.into(), size.target.into(), page.name(size.name).into()]
    };
    let rows: Vec<_> = table.largest(limit)?.into_iter().map(row).collect();
    page.table(&[("BYTES", Right), ("TARGET", Left), ("KERNEL", Left)], rows);
    Ok(())
}
