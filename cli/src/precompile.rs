//! `fatlink precompile`: a copy of a built file with native code for some devices.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use fatlink_back_ends::Toolchain;
use fatlink_catalog::Device;
use fatlink_device_config::{DeviceConfig, Family};
use fatlink_edit::{Precompile, Step};
use fatlink_image_format::Release;
use fatlink_inspect::KernelFilter;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::config::ConfigFiles;
use crate::link::{RunArgs, Session};
use crate::shrink::{admit, output_path, print, trimmed};
use crate::{CommandResult, Error, UsageError};

#[derive(clap::Args)]
#[command(mut_arg("strict", |flag| flag.help("Fail if some kernel would still be compiled at run time")))]
#[command(mut_arg("quiet", |flag| flag.help("Show no progress, and no report")))]
pub struct PrecompileArgs {
    /// A shared library, program, folder or wheel
    input: PathBuf,
    /// Where the copy goes: a file, which may be the input, or a folder
    #[arg(short, long, value_name = "PATH", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// Add native code for these devices; may be repeated [default: this machine's GPUs, or else its CPU]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = trimmed)]
    device: Vec<String>,
    /// Compile only the images with a kernel whose name holds this; may be repeated
    #[arg(long, value_name = "TEXT")]
    kernel: Vec<String>,
    /// List new Intel GPU code once for all GPUs, and not by name; it then fails on other vendors' OpenCL GPUs
    #[arg(long)]
    unrestricted: bool,
    /// Leave the new code uncompressed
    #[arg(long)]
    no_compress: bool,
    /// The oldest runtime that will load the file, such as 2025.3, where the file does not tell
    #[arg(long, value_name = "RELEASE")]
    dpcpp_release: Option<Release>,
    /// The CUDA toolkit, for NVIDIA GPUs
    #[arg(long, value_name = "FOLDER")]
    cuda_path: Option<PathBuf>,
    /// Report what would be compiled, and start no back end
    #[arg(long)]
    dry_run: bool,
    /// Report as JSON
    #[arg(long, conflicts_with = "quiet")]
    json: bool,
    #[command(flatten)]
    run: RunArgs,
}

pub fn precompile(args: PrecompileArgs, config: &ConfigFiles) -> CommandResult {
    let session = Session::new(&args.run)?;
    let output =
        if args.dry_run { None } else { args.output.as_deref().map(output_path).transpose()? };
    let toolchain = &Toolchain::new(args.cuda_path)?;
    let filter = KernelFilter { texts: args.kernel };
    let keeps = |kernel: &str| filter.keeps(kernel);

    let style =
        ProgressStyle::with_template("Compiling {wide_bar} {percent}% {elapsed}, {eta} left")?;
    let bar = if args.run.quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    let progress = &|step| match step {
        Step::Found(bytes) => bar.inc_length(bytes),
        Step::Done(bytes) => bar.inc(bytes),
    };
    let report = session.link(config, |linker| {
        let config = &Arc::new(admit(linker.config.clone(), &args.device));
        let request = Precompile {
            devices: &devices(&args.device, config)?,
            kernels: if filter.is_set() { Some(&keeps) } else { None },
            compress: !args.no_compress,
            unrestricted: args.unrestricted,
            release: args.dpcpp_release,
            strict: args.run.strict,
            config,
            toolchain,
            runner: linker.runner,
            slots: linker.slots,
            progress,
        };
        let report = request.run(&args.input, output);
        bar.finish_and_clear();
        Ok(report?)
    })?;
    let text = if args.run.quiet { String::new() } else { report.to_text() };
    print(&report.warnings, args.json.then_some(&report), text)
}

fn devices(names: &[String], config: &DeviceConfig) -> Result<Vec<Device>, Error> {
    let is_cpu = |device: &Device| device.description().entry.family() == Family::Cpu;
    let can_precompile_for = |device: &Device| device.description().entry.can_be_precompiled_for();
    let mut found = Vec::new();
    for name in names {
        let device = Device::named(name, config).map_err(|error| UsageError(error.to_string()))?;
        if !can_precompile_for(&device) {
            let cause =
                "code can be precompiled only for one Intel GPU, NVIDIA GPU or CPU by its name";
            return Err(UsageError(format!("{name}: {cause}; `fatlink devices` lists them")).into());
        }
        found.push(device);
    }
    if names.is_empty() {
        let live = fatlink_image_selector::Device::probe_with(config)?;
        found.extend(live.iter().map(|device| device.facts().clone()).filter(can_precompile_for));
        // Those who have a GPU seldom want to wait for CPU code as well.
        if !found.iter().all(is_cpu) {
            found.retain(|device| !is_cpu(device));
        }
    }
    let mut devices: Vec<Device> = Vec::new();
    for device in found {
        match devices.iter().find(|known| known.target() == device.target()) {
            None => devices.push(device),
            Some(known)
                if !names.is_empty()
                    && known.description().opencl != device.description().opencl =>
            {
                let cause = format!(
                    "a file can hold only one build for {}; name it for one interface",
                    device.target()
                );
                return Err(UsageError(cause).into());
            }
            Some(_) => {}
        }
    }
    if devices.iter().filter(|device| is_cpu(device)).count() > 1 {
        let cause = "the runtime cannot choose between native images for several CPUs; name one";
        return Err(UsageError(cause.into()).into());
    }
    if devices.is_empty() {
        return Err(anyhow!(
            "no driver on this machine has a device to compile for; name one with --device"
        )
        .into());
    }
    Ok(devices)
}
