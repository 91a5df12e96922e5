//! The device libraries that a driver would link.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fatlink_back_ends::{Kind, Toolchain};
use fatlink_device_config::Family;
use fatlink_image_format::Release;
use fatlink_post_link::SANITIZERS;

use super::inputs::{Input, mentions};
use crate::input::{self, DeviceModule, Role};

/// In the order of DPC++'s driver. The portable bfloat16 library suits every Intel target.
const PARTS: &str = "crt complex complex-fp64 cmath cmath-fp64 imf imf-fp64 imf-bf16 \
    fallback-cassert fallback-cstring fallback-complex fallback-complex-fp64 fallback-cmath \
    fallback-cmath-fp64 fallback-imf fallback-imf-fp64 fallback-imf-bf16 fallback-bfloat16 \
    itt-user-wrappers itt-compiler-wrappers itt-stubs";

/// None if the inputs call none, or are not SYCL and the toolchain is not DPC++.
pub fn for_inputs(inputs: &[&Input], toolchain: &Toolchain) -> Result<Vec<DeviceModule>> {
    let Some(caller) = inputs.iter().find(|input| input.calls_libraries) else {
        return Ok(Vec::new());
    };
    let is_used =
        |(table, _): &(&str, _)| inputs.iter().any(|input| mentions(&input.module.bitcode, table));
    let sanitizer = SANITIZERS.into_iter().find(is_used).map(|(_, library)| library);
    let (family, mut libraries) = (caller.family, Vec::new());
    for path in paths(toolchain, family, sanitizer)?.iter().filter(|path| path.exists()) {
        for object in input::read(path)? {
            // DPC++ 2024 keeps its libraries inside host objects.
            let own =
                object.parts.iter().filter(|part| ["", family.triple()].contains(&&*part.target));
            libraries.extend(own.map(|part| object.module(part, Role::OptionalMember)));
        }
    }
    ensure!(
        !libraries.is_empty() || !caller.is_sycl(),
        "DPC++'s device libraries are not near {}; put icpx on PATH",
        toolchain.tool(Kind::LlvmLink)?.path().display()
    );
    Ok(libraries)
}

fn paths(toolchain: &Toolchain, family: Family, extra: Option<&str>) -> Result<Vec<PathBuf>> {
    let linker = toolchain.tool(Kind::LlvmLink)?.path().canonicalize()?;
    let below =
        |root| Release::all().rev().map(move |release| Path::join(root, release.device_libraries));
    let mut folders = linker.ancestors().skip(2).take(2).flat_map(below);
    let has = |folder: &PathBuf, name: &str| folder.join(name).exists();
    let folder =
        folders.find(|folder| has(folder, "libsycl-crt.bc") || has(folder, "libsycl-crt.o"));
    let (triple, mut paths) = (family.triple(), Vec::new());
    if let Some(folder) = &folder {
        let parts = |extension| {
            PARTS.split(' ').chain(extra).map(move |part| format!("libsycl-{part}.{extension}"))
        };
        let merged = format!("devicelib-{triple}.bc");
        let mut names: Vec<_> = match family {
            _ if !has(folder, "libsycl-crt.bc") => parts("o").collect(),
            Family::Nvidia | Family::Amd if has(folder, &merged) => vec![merged],
            Family::Nvidia | Family::Amd => {
                PARTS.split(' ').map(|part| format!("libsycl-{part}-{triple}.bc")).collect()
            }
            _ => parts("bc").collect(),
        };
        names.push(format!("clc/remangled-l64-signed_char.libspirv-{triple}.bc"));
        paths.extend(names.iter().map(|name| folder.join(name)));
    }
    if family == Family::Nvidia {
        let assembler = toolchain.tool(Kind::Ptxas)?.path().canonicalize()?;
        paths.push(assembler.with_file_name("../nvvm/libdevice/libdevice.10.bc"));
    }
    Ok(paths)
}
