//! `inspect --json`. docs/inspecting.md documents every key; none may change its meaning.

use anyhow::Result;
use fatlink_image_format::{Requirements, SpecConstant};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::Views;
use super::catalog::{Catalog, Entry, Presence};
use super::decode;
use super::input::Holdings;
use super::style::hex;
use crate::console;

/// Rises only if a key is removed or changes its meaning.
const SCHEMA: u32 = 1;

pub fn report(held: &Holdings, catalog: &Catalog, views: &Views) -> Result<Value> {
    let targets = catalog.totals_by_target().into_iter().map(|(target, totals)| {
        json!({
            "target": target,
            "images": totals.images,
            "kernels": totals.kernels,
            "placeholders": totals.placeholders,
            "size": totals.size,
            "stored_size": totals.stored_size,
        })
    });
    let unlinked = (held.unlinked.iter())
        .map(|it| json!({"member": it.member, "targets": it.targets, "dropped": it.dropped}));
    let mut report = json!({
        "schema": SCHEMA,
        "file": held.path.to_string_lossy(),
        "kind": held.kind,
        "kernel_count": catalog.kernels.len(),
        "targets": Vec::from_iter(targets),
        "unlinked": Vec::from_iter(unlinked),
    });
    // Collected in order, so that the error is always that of the first damaged image.
    let images: Vec<_> = catalog.entries.par_iter().map(|it| image(catalog, it, views)).collect();
    report["images"] = images.into_iter().collect::<Result<_>>()?;
    if views.kernels {
        report["kernels"] = kernels(catalog);
    }
    if let Some(limit) = views.largest {
        let sizes = catalog.largest(limit)?.into_iter().map(|it| {
            json!({"name": it.name, "target": it.target, "size": it.bytes, "estimated": it.estimated})
        });
        report["largest"] = sizes.collect();
    }
    Ok(report)
}

fn image(catalog: &Catalog, entry: &Entry, views: &Views) -> Result<Value> {
    let (image, properties) = (entry.image, entry.image.properties());
    let members = decode::members(&entry.content).into_iter();
    let members = members.map(|(kind, arch)| json!({"kind": kind, "architecture": arch}));
    let spirv = catalog.spirv(entry)?.map(|module| {
        json!({
            "version": format!("{}.{}", module.version.0, module.version.1),
            "capabilities": module.capabilities,
            "extensions": module.extensions,
            "entry_points": module.entry_points,
        })
    });
    let mut value = json!({
        "index": entry.index,
        "target": entry.target(),
        "targets": entry.targets,
        "target_string": image.target_string,
        "size": entry.size,
        "stored_size": image.stored.len(),
        "compressed": image.is_compressed(),
        "offset": image.offset,
        "member": image.member,
        "placeholder": entry.placeholder,
        "kernels": Vec::from_iter(entry.kernels.iter().map(|&kernel| catalog.kernels[kernel])),
        "functions": Vec::from_iter(entry.functions()),
        "compile_options": image.compile_options,
        "link_options": image.link_options,
        "format": decode::kind(&entry.content).key,
    });
    value["code"] = members.collect();
    value["spirv"] = spirv.into();
    value["requirements"] = decode::requirements_json(&Requirements::from_properties(&properties));
    value["spec_constants"] =
        catalog.spec_constants(entry, &properties)?.iter().map(constant).collect();
    if views.properties {
        value["properties"] = decode::properties_json(&properties);
    }
    Ok(value)
}

fn constant(constant: &SpecConstant) -> Value {
    let leaves = constant.leaves.iter();
    let leaves =
        leaves.map(|leaf| json!({"id": leaf.id, "offset": leaf.offset, "size": leaf.size}));
    json!({
        "name": constant.name,
        "index": constant.index,
        "size": constant.size,
        "default": hex(&constant.default),
        "leaves": Vec::from_iter(leaves),
    })
}

fn kernels(catalog: &Catalog) -> Value {
    let (targets, matrix) = catalog.matrix();
    let rows = catalog.kernels.iter().zip(matrix).map(|(name, present)| {
        let with = |wanted| {
            let columns = present.iter().filter(|(_, presence)| **presence == wanted);
            Vec::from_iter(columns.map(|(&column, _)| targets[column]))
        };
        json!({
            "name": name,
            "demangled": console::readable(name),
            "targets": with(Presence::Code),
            "placeholders": with(Presence::Placeholder),
        })
    });
    rows.collect()
}
