//! `inspect --json`. docs/inspecting.md documents every key; none may change its meaning.

use std::borrow::Cow;

use anyhow::Result;
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::SpecConstant;
use rayon::prelude::*;
use serde::Serialize;

use super::decode::{self, Needs};
use super::views::Views;
use crate::image_table::{Entry, ImageTable, KernelSize, Presence};
use crate::machine_code::MachineCode;
use fatlink_catalog::DeviceCode;
use fatlink_image_format::words;
use fatlink_image_format::words::hex;

/// Rises only if a key is removed or changes its meaning.
const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct FileJson<'a> {
    schema: u32,
    file: Cow<'a, str>,
    kind: &'a str,
    kernel_count: usize,
    targets: Vec<Target<'a>>,
    unlinked: Vec<UnlinkedCode<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    images: Vec<ImageJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernels: Option<Vec<Kernel<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    largest: Option<Vec<KernelSize<'a>>>,
}

#[derive(Serialize)]
struct ImageJson<'a> {
    index: usize,
    target: &'a str,
    targets: &'a [String],
    target_string: &'a str,
    size: u64,
    stored_size: usize,
    compressed: bool,
    offset: u64,
    member: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<usize>,
    placeholder: bool,
    kernels: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    absent_kernels: Vec<&'a str>,
    functions: Vec<&'a str>,
    compile_options: &'a str,
    link_options: &'a str,
    format: &'a str,
    code: Vec<Member>,
    spirv: Option<Spirv>,
    requirements: Needs,
    spec_constants: Vec<Constant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    properties: Option<decode::Properties>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dpcpp_release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine_code: Option<Vec<MachineCode>>,
}

#[derive(Serialize)]
struct Target<'a> {
    target: &'a str,
    images: usize,
    kernels: usize,
    placeholders: usize,
    size: u64,
    stored_size: u64,
}

#[derive(Serialize)]
struct UnlinkedCode<'a> {
    member: Option<&'a str>,
    targets: &'a [String],
    dropped: bool,
}

#[derive(Serialize)]
struct Member {
    kind: &'static str,
    architecture: String,
}

#[derive(Serialize)]
struct Constant {
    name: String,
    index: usize,
    size: usize,
    default: String,
    leaves: Vec<Leaf>,
}

#[derive(Serialize)]
struct Leaf {
    id: u32,
    offset: u32,
    size: u32,
}

#[derive(Serialize)]
struct Spirv {
    version: String,
    capabilities: Vec<String>,
    extensions: Vec<String>,
    entry_points: Vec<String>,
}

#[derive(Serialize)]
struct Kernel<'a> {
    name: &'a str,
    demangled: String,
    targets: Vec<&'a str>,
    placeholders: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    absent: Vec<&'a str>,
}

/// One document for the reports of several files, each of which is JSON already.
pub fn of_files(reports: &[&str]) -> String {
    let reports = Vec::from_iter(reports.iter().map(|report| report.trim_end())).join(",\n");
    format!("{{\"schema\": {SCHEMA}, \"files\": [\n{reports}\n]}}\n")
}

pub fn report<'a>(
    held: &'a DeviceCode,
    table: &'a ImageTable,
    views: &Views,
    config: &DeviceConfig,
) -> Result<FileJson<'a>> {
    let targets = table.totals_by_target().into_iter().map(|(target, totals)| Target {
        target,
        images: totals.images,
        kernels: totals.kernels,
        placeholders: totals.placeholders,
        size: totals.size,
        stored_size: totals.stored_size,
    });
    let unlinked = (held.host.unlinked.iter()).map(|code| UnlinkedCode {
        member: code.member.as_deref(),
        targets: &code.targets,
        dropped: code.dropped,
    });
    // Collected in order, so that the error is always that of the first damaged image.
    let images: Vec<_> =
        table.entries.par_iter().map(|entry| image(table, entry, views, config)).collect();
    Ok(FileJson {
        schema: SCHEMA,
        file: held.path.to_string_lossy(),
        kind: held.kind,
        kernel_count: table.kernels.len(),
        targets: targets.collect(),
        unlinked: unlinked.collect(),
        unread: held.host.unread.iter().map(ToString::to_string).collect(),
        images: images.into_iter().collect::<Result<_>>()?,
        kernels: views.kernels.then(|| kernels(table)),
        largest: views.largest.map(|limit| table.largest(limit)).transpose()?,
    })
}

fn image<'a>(
    table: &'a ImageTable,
    entry: &'a Entry,
    views: &Views,
    config: &DeviceConfig,
) -> Result<ImageJson<'a>> {
    let image = entry.image;
    let members = decode::members(&entry.content).into_iter();
    let listed = entry.kernels.iter().map(|&kernel| table.kernels[kernel]);
    let (kernels, absent_kernels) =
        listed.partition(|kernel| entry.placeholder || entry.has_code(kernel));
    Ok(ImageJson {
        index: entry.index,
        target: entry.target(),
        targets: &entry.targets,
        target_string: &image.sycl().target_string,
        size: entry.size,
        stored_size: image.stored.len(),
        compressed: image.is_compressed(),
        offset: image.offset,
        member: image.member.as_deref(),
        module: image.module_member().map(|member| member.module),
        placeholder: entry.placeholder,
        kernels,
        absent_kernels,
        functions: entry.functions().collect(),
        compile_options: &image.sycl().compile_options,
        link_options: &image.sycl().link_options,
        format: decode::kind(&entry.content).key,
        code: members.map(|(kind, architecture)| Member { kind, architecture }).collect(),
        spirv: table.spirv(entry)?.map(|module| Spirv {
            version: format!("{}.{}", module.version.0, module.version.1),
            capabilities: module.capabilities,
            extensions: module.extensions,
            entry_points: module.entry_points,
        }),
        requirements: image.requirements().into(),
        spec_constants: table.spec_constants(entry)?.into_iter().map(constant).collect(),
        machine_code: if views.images { Some(table.machine_code(entry, config)?) } else { None },
        dpcpp_release: (views.images && image.is_sycl()).then(|| image.releases().to_string()),
        properties: views
            .properties
            .then(|| decode::properties(&image.properties(), image.releases())),
    })
}

fn constant(constant: SpecConstant) -> Constant {
    let leaves = constant.leaves.iter().map(|leaf| Leaf {
        id: leaf.id,
        offset: leaf.offset,
        size: leaf.size,
    });
    Constant {
        leaves: leaves.collect(),
        default: hex(&constant.default),
        name: constant.name,
        index: constant.index,
        size: constant.size,
    }
}

fn kernels<'a>(table: &'a ImageTable) -> Vec<Kernel<'a>> {
    let (targets, matrix) = table.matrix();
    let rows = matrix.into_par_iter().enumerate().map(|(kernel, present)| {
        let with = |wanted| {
            let columns = present.iter().filter(|(_, presence)| **presence == wanted);
            columns.map(|(&column, _)| targets[column]).collect()
        };
        let name = table.kernels[kernel];
        let (targets, placeholders) = (with(Presence::Code), with(Presence::Placeholder));
        Kernel {
            name,
            demangled: words::readable(name),
            targets,
            placeholders,
            absent: with(Presence::Absent),
        }
    });
    rows.collect()
}
