//! Where the back ends and the device libraries are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fatlink_device_config::Family;

use super::inputs::device_sections;
use crate::cache::{Folder, Tool};
use crate::{files, stock};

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

pub struct Toolchain {
    cuda: Option<PathBuf>,
    found: RefCell<HashMap<String, Tool>>,
}

impl Toolchain {
    pub fn new(cuda: Option<PathBuf>) -> Result<Self> {
        let cuda = cuda.map(|named| {
            named.canonicalize().with_context(|| format!("cannot read {}", named.display()))
        });
        Ok(Self { cuda: cuda.transpose()?, found: RefCell::default() })
    }

    /// `name` is a path if it holds a slash.
    pub fn tool(&self, name: &str) -> Result<Tool> {
        if let Some(tool) = self.found.borrow().get(name) {
            return Ok(tool.clone());
        }
        let path = match name {
            "ptxas" | "fatbinary" => self.cuda_tool(name)?,
            _ if name.contains('/') => {
                ensure!(Path::new(name).is_file(), "cannot find the back end {name}");
                std::path::absolute(name)?
            }
            _ => stock::find(name)?,
        };
        Ok(self
            .found
            .borrow_mut()
            .entry(name.to_owned())
            .or_insert(Tool::new(path, Folder::Empty))
            .clone())
    }

    /// The libraries that this toolchain has for code of `family`; none if it is not DPC++.
    pub fn device_libraries(&self, family: Family, extra: Option<&str>) -> Result<Vec<Library>> {
        let linker = self.tool("llvm-link")?.path.canonicalize()?;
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
            let assembler = self.tool("ptxas")?.path.canonicalize()?;
            paths.push(assembler.with_file_name("../nvvm/libdevice/libdevice.10.bc"));
        }
        let open = |path: PathBuf| match path.extension().is_some_and(|it| it == "o") {
            true => Library::in_object(&path, triple).transpose(),
            false => Some(Ok(Library::File(path))),
        };
        paths.into_iter().filter(|path| path.exists()).filter_map(open).collect()
    }

    fn cuda_tool(&self, name: &str) -> Result<PathBuf> {
        let under = |root: PathBuf| {
            std::path::absolute(root.join("bin").join(name)).ok().filter(|path| path.is_file())
        };
        if let Some(root) = &self.cuda {
            return under(root.clone())
                .with_context(|| format!("{} has no bin/{name}", root.display()));
        }
        let named =
            ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        stock::find(name)
            .or_else(|error| named.chain(["/usr/local/cuda".into()]).find_map(under).ok_or(error))
    }
}
