//! Where the device libraries are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fatlink_back_ends::{Kind, Toolchain};
use fatlink_device_config::Family;

use super::inputs::device_sections;
use crate::files;

/// In the order of DPC++'s driver. The portable bfloat16 library suits every Intel target.
const PARTS: &str = "crt complex complex-fp64 cmath cmath-fp64 imf imf-fp64 imf-bf16 \
    fallback-cassert fallback-cstring fallback-complex fallback-complex-fp64 fallback-cmath \
    fallback-cmath-fp64 fallback-imf fallback-imf-fp64 fallback-imf-bf16 fallback-bfloat16 \
    itt-user-wrappers itt-compiler-wrappers itt-stubs";

pub enum Library {
    File(PathBuf),
    /// DPC++ 2024 keeps its libraries inside host objects.
    Extracted(Vec<u8>),
}

impl Library {
    fn in_object(path: &Path, triple: &str) -> Result<Option<Self>> {
        let object = files::read(path)?;
        let sections = device_sections(&object).with_context(|| path.display().to_string())?;
        let own = sections.into_iter().find(|(own, _)| *own == triple);
        Ok(own.map(|(_, bitcode)| Self::Extracted(bitcode.to_vec())))
    }
}

/// The libraries that this toolchain has for code of `family`; none if it is not DPC++.
pub fn device_libraries(
    toolchain: &Toolchain,
    family: Family,
    extra: Option<&str>,
) -> Result<Vec<Library>> {
    let linker = toolchain.tool(Kind::LlvmLink)?.path().canonicalize()?;
    let mut folders = linker.ancestors().skip(2).take(2).map(|folder| folder.join("lib"));
    let has = |folder: &PathBuf, name| folder.join(name).exists();
    let folder = folders.find(|it| has(it, "libsycl-crt.bc") || has(it, "libsycl-crt.o"));
    let triple = match family {
        Family::Nvidia => "nvptx64-nvidia-cuda",
        Family::Amd => "amdgcn-amd-amdhsa",
        _ => "spir64-unknown-unknown",
    };
    let mut paths = Vec::new();
    if let Some(folder) = &folder {
        let parts = |extension| {
            PARTS.split(' ').chain(extra).map(move |it| format!("libsycl-{it}.{extension}"))
        };
        let mut names: Vec<_> = match family {
            _ if !has(folder, "libsycl-crt.bc") => parts("o").collect(),
            Family::Nvidia | Family::Amd => vec![format!("devicelib-{triple}.bc")],
            _ => parts("bc").collect(),
        };
        names.push(format!("clc/remangled-l64-signed_char.libspirv-{triple}.bc"));
        paths.extend(names.iter().map(|name| folder.join(name)));
    }
    if family == Family::Nvidia {
        let assembler = toolchain.tool(Kind::Ptxas)?.path().canonicalize()?;
        paths.push(assembler.with_file_name("../nvvm/libdevice/libdevice.10.bc"));
    }
    let open = |path: PathBuf| match path.extension().is_some_and(|it| it == "o") {
        true => Library::in_object(&path, triple).transpose(),
        false => Some(Ok(Library::File(path))),
    };
    paths.into_iter().filter(|path| path.exists()).filter_map(open).collect()
}
