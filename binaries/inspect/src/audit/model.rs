//! What an audit finds, as its JSON has it. docs/audit.md documents every key.

use fatlink_catalog::{Counts, Outcome};
use serde::Serialize;

use crate::sizes::{Kind, TemplateSize};

#[derive(Serialize)]
pub struct Audit {
    pub schema: u32,
    pub paths: Vec<String>,
    /// Distinct names.
    pub kernel_count: usize,
    /// Of all device code, as stored.
    pub size: u64,
    pub host_only_files: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<UnreadCode>,
    pub devices: Vec<OnDevice>,
    pub kinds: Vec<KindSize>,
    pub targets: Vec<TargetSize>,
    pub templates: Vec<Template>,
    pub files: Vec<File>,
    /// The worst first.
    pub spills: Vec<Spill>,
    pub advice: Vec<Advice>,
}

#[derive(Serialize)]
pub struct UnreadCode {
    pub file: String,
    pub size: u64,
    pub reason: String,
}

#[derive(Serialize)]
pub struct OnDevice {
    pub device: String,
    pub product: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    /// Of the kernels with no image, those in a library that runs others.
    pub for_others: usize,
    /// The native code that the device can load, before compression.
    pub native_bytes: u64,
    /// What its driver compiles if every kernel is launched.
    pub jit_bytes: u64,
    /// Why kernels are not native, or might not run.
    pub reasons: Vec<SharedCause>,
}

/// Kernels that one kind of cause keeps from being native, or puts in doubt.
#[derive(Serialize)]
pub struct SharedCause {
    pub outcome: Outcome,
    /// In words that hold for all of them, on any device.
    pub cause: String,
    /// That of the example.
    pub reason: String,
    pub kernels: usize,
    pub example: String,
}

#[derive(Serialize)]
pub struct KindSize {
    pub kind: Kind,
    pub size: u64,
    /// More bytes of this kind, which count as [`Kind::Duplicates`].
    pub duplicated: u64,
}

#[derive(Serialize)]
pub struct TargetSize {
    pub target: String,
    pub size: u64,
}

#[derive(Serialize)]
pub struct Template {
    pub template: String,
    #[serde(flatten)]
    pub size: TemplateSize,
}

#[derive(Serialize)]
pub struct File {
    pub file: String,
    pub runtime: &'static str,
    pub file_size: u64,
    pub size: u64,
    pub kernel_count: usize,
    /// In the order of [`Audit::devices`].
    pub devices: Vec<Counts>,
    pub templates: Vec<Template>,
}

/// A kernel on the target where it spills most.
#[derive(Serialize)]
pub struct Spill {
    pub kernel: String,
    pub file: String,
    pub target: String,
    pub registers: u32,
    pub spilled_bytes: u32,
    pub build_options: Option<String>,
}

#[derive(Serialize)]
pub struct Advice {
    pub action: &'static str,
    pub text: String,
    /// Bytes of device code.
    pub saving: Option<u64>,
    pub command: Option<String>,
}

impl OnDevice {
    /// The name that its owner knows.
    pub(super) fn label(&self) -> &str {
        self.product.as_deref().unwrap_or(&self.device)
    }
}
