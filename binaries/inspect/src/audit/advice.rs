//! What a packager can do about an audit, each with what it would save.

use fatlink_catalog::rules::usability;
use fatlink_catalog::{Device, Usability};
use fatlink_device_config::Family;

use super::model::{Advice, Audit, OnDevice};
use crate::build::Build;
use crate::sizes::Kind;
use fatlink_image_format::words::{bytes, count, join};

/// A saving under this share of the device code is not worth a line.
const WORTHWHILE: u64 = 20;

/// What `shrink --device` takes out, by the rule that it goes by.
fn saving_for(build: &Build, device: &Device) -> u64 {
    let (mut saving, used) = (0, build.catalog.outcomes(device, None).used);
    let left_out = build.catalog.for_other_vendors(device);
    for (number, (file, library)) in build.files.iter().zip(build.catalog.libraries()).enumerate() {
        // A library for other vendors' GPUs is emptied in a wheel, and stays whole anywhere else.
        if left_out[number] && !library.host.environment.is_in_wheel() {
            continue;
        }
        for (index, image) in library.images().enumerate() {
            if !image.stored().is_sycl() {
                let is_used = used
                    .binary_search_by_key(&(number, index), |code| (code.file, code.image))
                    .is_ok();
                saving += if is_used { 0 } else { file.sizes.saving(index, None) };
                continue;
            }
            saving += match usability(&image, device.description()) {
                Usability::Usable { native, .. } => file.sizes.saving(index, Some(&native)),
                Usability::OtherDevice => file.sizes.saving(index, None),
                Usability::Unsupported => 0,
            };
        }
    }
    saving
}

/// `all_devices` are those of the audit, in its order.
pub(super) fn advise(build: &Build, all_devices: &[Device], audit: &Audit) -> Vec<Advice> {
    let mut all = Vec::new();
    let mut add = |action, saving: Option<u64>, text: String, command: Option<String>| {
        if saving.is_none_or(|saving| saving > audit.size / WORTHWHILE) {
            all.push(Advice { action, text, saving, command });
        }
    };
    let quoted = |word: &str| shlex::try_quote(word).map_or_else(|_| "PATH".to_owned(), Into::into);
    let stored = || build.catalog.libraries().iter().flat_map(|library| library.stored());
    let is_all_sycl = stored().all(|image| image.is_sycl());
    // `shrink` takes one file, wheel or folder.
    let input = match &build.paths[..] {
        [only] if only.exists() => quoted(&only.display().to_string()),
        _ => "FILE".to_owned(),
    };
    let shrink = |flags: &str| Some(format!("fatlink shrink {input}{flags} -o smaller/"));
    let devices = |test: fn(&OnDevice) -> bool| {
        Vec::from_iter(audit.devices.iter().filter(|tally| test(tally)))
    };
    // The compiler takes no setting such as `:opencl`.
    let names = |devices: &[&OnDevice]| {
        join(devices.iter().filter_map(|tally| tally.device.split(':').next()), ",")
    };

    let missing = devices(|tally| tally.counts.no_image > tally.for_others);
    // Of equals, the one that the report lists first.
    if let Some(worst) = missing.iter().rev().max_by_key(|tally| tally.counts.no_image) {
        let others = match missing.len() - 1 {
            0 => String::new(),
            others => format!(", and those on {}", count(others, "more device")),
        };
        let text = format!(
            "Fix the {} with no image on {}{others}:",
            count(worst.counts.no_image, "kernel"),
            worst.label()
        );
        let paths = join(audit.paths.iter().map(|path| quoted(path)), " ");
        add(
            "fix-missing",
            None,
            text,
            Some(format!("fatlink check {paths} --device {}", worst.device)),
        );
    }
    let saving = build.files.iter().map(|file| file.sizes.compression_saving).sum();
    add(
        "compress",
        Some(saving),
        format!("Compress, with nothing lost, to save at least {} once installed:", bytes(saving)),
        shrink(""),
    );

    let size_of = |kind| {
        audit
            .kinds
            .iter()
            .find(|row| row.kind == kind)
            .map_or((0, 0), |row| (row.size, row.duplicated))
    };
    let (saving, _) = size_of(Kind::Duplicates);
    let text = format!(
        "Name each GPU once in the device lists, and link each source once, to save {} of duplicates.",
        bytes(saving)
    );
    if is_all_sycl {
        add("remove-duplicates", Some(saving), text, None);
    }

    let mut served = all_devices.iter().zip(&audit.devices);
    if let Some((device, first)) = served.find(|(_, own)| own.counts.native > own.counts.jit) {
        let saving = saving_for(build, device);
        let text = format!(
            "Ship one package for each GPU; {} needs {}:",
            first.label(),
            bytes(audit.size.saturating_sub(saving))
        );
        add("one-device", Some(saving), text, shrink(&format!(" --device {}", first.device)));
    }
    let (once, again) = size_of(Kind::DebugInfo);
    let text = format!("Drop device debug info to save {}:", bytes(once + again));
    if is_all_sycl {
        add("drop-debug-info", Some(once + again), text, shrink(" --drop-debug-info"));
    }

    let jit = devices(|tally| tally.counts.jit > 0);
    if jit.is_empty() {
        let (once, again) = size_of(Kind::PortableCopies);
        let text = format!(
            "If no other GPU matters, drop the SPIR-V copies to save {}:",
            bytes(once + again)
        );
        let is_intel_gpu = |name| Family::of_target_name(name) == Some(Family::IntelGpu);
        // Beside other targets, a named GPU's images keep their SPIR-V for kernel bundles.
        let is_shared = audit.targets.len() > 1
            && audit.targets.iter().any(|own| own.target.starts_with("intel_gpu_"));
        if !is_shared && audit.devices.iter().all(|tally| is_intel_gpu(&tally.device)) {
            add("drop-spirv", Some(once + again), text, shrink(" --drop-spirv"));
        }
    }
    let unbuilt = devices(|tally| tally.counts.jit > tally.counts.native);
    if let Some(most) = unbuilt.iter().map(|tally| tally.jit_bytes).max() {
        let text = format!(
            "Build ahead of time for {}, where up to {} is compiled at run time:",
            count(unbuilt.len(), "more device"),
            bytes(most)
        );
        let first = &unbuilt[..unbuilt.len().min(2)];
        let rest = if unbuilt.len() > first.len() { ",..." } else { "" };
        let flag = if stored().any(|image| image.is_sycl()) {
            format!("-fsycl-targets={}{rest}", names(first))
        } else if let Some(number) = first[0].device.strip_prefix("nvidia_gpu_sm_") {
            format!("-gencode arch=compute_{number},code=sm_{number}")
        } else {
            format!("--offload-arch={}", first[0].device.trim_start_matches("amd_gpu_"))
        };
        add("build-ahead-of-time", None, text, Some(flag));
    }
    let mut compiling =
        all_devices.iter().zip(&audit.devices).filter(|(_, own)| own.counts.jit > 0);
    if let Some((_, first)) =
        compiling.find(|(device, _)| device.description().entry.can_be_precompiled_for())
        && build.catalog.libraries().iter().any(|library| library.host.is_linked)
    {
        let text = format!(
            "With no source, add native code for a device; {} compiles {} at run time:",
            first.label(),
            count(first.counts.jit, "kernel")
        );
        let command = format!("fatlink precompile {input} --device {} -o native/", first.device);
        add("precompile", None, text, Some(command));
    }
    all
}
