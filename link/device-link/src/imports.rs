//! Functions that kernels import from shared libraries, and that cannot work there.
//!
//! The runtime sets up only the device globals that a kernel's own image lists, and copies any other
//! variable into each program that it links. So a kernel crashes, or gets a wrong value, if it
//! imports a function that uses either.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fatlink_image_format::names::{EXPORTED_SYMBOLS, IMPORTED_SYMBOLS};
use fatlink_image_format::{Binary, demangle, spirv_export_uses, spirv_version};
use indexmap::IndexSet;

use crate::input::is_shared_library;
use crate::left_out::LinkFindings;
use crate::split::IrImage;

/// The device library's, for `rand` and `assert`. Each image is meant to have its own.
const LIBRARY_STATE: [&str; 2] = ["RandNext", "SPIR_AssertHappenedMem"];

fn keys<'a>(image: &'a IrImage, set: &str) -> impl Iterator<Item = &'a String> + use<'a> {
    image.properties.set(set).into_iter().flat_map(|set| set.keys())
}

/// What the images with kernels import, directly or through other `images`, and none of those has.
fn foreign_imports(images: &[&IrImage]) -> IndexSet<String> {
    let exports =
        |image: &IrImage, name: &str| image.properties.get(EXPORTED_SYMBOLS, name).is_some();
    let has_kernel = |image: &&&IrImage| image.symbols.iter().any(|name| !exports(image, name));
    let imports = images.iter().filter(has_kernel).flat_map(|image| keys(image, IMPORTED_SYMBOLS));
    let (mut imports, mut foreign) = (IndexSet::<_>::from_iter(imports), IndexSet::new());
    let mut next = 0;
    while let Some(&name) = imports.get_index(next) {
        match images.iter().find(|image| exports(image, name)) {
            Some(image) => imports.extend(keys(image, IMPORTED_SYMBOLS)),
            None => _ = foreign.insert(name.clone()),
        }
        next += 1;
    }
    foreign
}

pub fn check(
    images: &[&IrImage],
    host_inputs: &[PathBuf],
    report: &mut LinkFindings,
) -> Result<()> {
    let mut wanted = foreign_imports(images);
    if wanted.is_empty() {
        return Ok(());
    }
    let libraries = Vec::from_iter(host_inputs.iter().filter(|path| is_shared_library(path)));
    let files = libraries.iter().map(|path| fatlink_files::read(path));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    // A library that cannot be read is for the host linker and the runtime to complain of.
    let binaries = Vec::from_iter(files.iter().map(|bytes| Binary::read(bytes).ok()));

    let mut next = 0;
    while let Some(function) = wanted.get_index(next).cloned() {
        next += 1;
        for (path, binary) in libraries.iter().zip(&binaries) {
            let images = binary.iter().flat_map(|binary| &binary.images);
            for image in
                images.filter(|image| image.property(EXPORTED_SYMBOLS, &function).is_some())
            {
                let uses = image.read_code(|code| match spirv_version(code) {
                    Some(_) => spirv_export_uses(code, &function),
                    None => Ok(None),
                });
                let uses = uses.with_context(|| path.display().to_string())?.unwrap_or_default();
                wanted.extend(uses.imports);
                let is_users = |name: &&String| !LIBRARY_STATE.contains(&name.as_str());
                if let Some(variable) = uses.variables.iter().find(is_users) {
                    report.add_error(format!(
                        "a kernel imports {} from {}, where it uses the variable {}, which the \
                         runtime does not share with kernels outside that library; pass the data \
                         as an argument, or link the code statically",
                        demangle(&function),
                        path.display(),
                        demangle(variable),
                    ));
                }
            }
        }
    }
    Ok(())
}
