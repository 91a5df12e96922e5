//! What an image's machine code records of how it was built.

use anyhow::Context;
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{Content, KernelCode, ReadError, intel_gpu_members, kernel_code};
use serde::Serialize;

use crate::image_table::{Entry, ImageTable};

/// One binary of an image.
#[derive(Serialize)]
pub struct MachineCode {
    pub target: String,
    pub build_options: Option<String>,
    pub kernels: Vec<KernelResources>,
}

#[derive(Serialize)]
pub struct KernelResources {
    pub name: String,
    pub registers: u32,
    pub spilled_bytes: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_bytes: Option<u32>,
}

impl ImageTable<'_> {
    /// Empty where the code records neither options nor registers.
    pub fn machine_code(
        &self,
        entry: &Entry,
        config: &DeviceConfig,
    ) -> anyhow::Result<Vec<MachineCode>> {
        let binaries = entry.image.read_code(|code| machine_code(entry, code, config));
        binaries.with_context(|| self.place(entry.index, entry.image))
    }
}

fn machine_code(
    entry: &Entry,
    code: &[u8],
    config: &DeviceConfig,
) -> Result<Vec<MachineCode>, ReadError> {
    let mut all = Vec::new();
    match entry.content {
        Content::IntelGpu(_) => {
            for binary in intel_gpu_members(code)?.iter().filter(|member| member.arch.is_some()) {
                let target = entry
                    .target_of(binary.bytes, config)
                    .map_or(entry.target(), |index| &entry.targets[index]);
                all.push(MachineCode::new(target, binary.build_options(), &binary.kernels()?));
            }
        }
        Content::Nvidia { .. } | Content::Amd { .. } => {
            all.push(MachineCode::new(entry.label(), None, &kernel_code(code)?))
        }
        _ => {}
    }
    all.retain(|binary| binary.build_options.is_some() || !binary.kernels.is_empty());
    Ok(all)
}

impl MachineCode {
    pub fn new(target: &str, options: Option<&[u8]>, kernels: &[KernelCode]) -> Self {
        let options = options
            .map(|bytes| String::from_utf8_lossy(bytes).trim_matches([' ', '\0']).to_owned());
        let resources = |kernel: &KernelCode| {
            let resources = kernel.resources?;
            Some(KernelResources {
                name: kernel.name.clone(),
                registers: resources.registers,
                spilled_bytes: resources.spilled_bytes,
                local_bytes: resources.local_bytes,
            })
        };
        Self {
            target: target.to_owned(),
            build_options: options.filter(|options| !options.is_empty()),
            kernels: kernels.iter().filter_map(resources).collect(),
        }
    }
}
