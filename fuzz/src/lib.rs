//! One function for each parser. Each takes any bytes, and panics only on a bug of ours.

mod modules;
mod splitting;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use fatlink_bitcode::Module;
use fatlink_device_config::DeviceConfig;
use fatlink_device_link::flags::{post_link, syntax};
use fatlink_image_format::{Binary, Content, FileTable, PropertySets, Requirements, SpecConstants};
use fatlink_post_link::{
    ArgumentLimits, Emit, Error, Options, Program, SpecConstantMode, SplitMode,
};

pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "bitcode" => bitcode,
        "splitting" => splitting::splitting,
        "properties" => properties,
        "table" => table,
        "descriptors" | "syclbin" => descriptors,
        "containers" => containers,
        "spirv_link" => spirv_link,
        "fatbin" => modules::fatbin,
        "bundle" => modules::bundle,
        "modules" => modules::host_file,
        "shrink" => shrink,
        "packages" => packages,
        "options" => options,
        "devices" => devices,
        "link_inputs" => link_inputs,
        "results" => results,
        _ => return None,
    })
}

/// What was read must be written in a form that is read again, and must survive post-link.
fn bitcode(input: &[u8]) {
    let _ = fatlink_post_link::placeholder_for(input);
    let Ok(module) = Module::parse(input) else { return };
    let target = |triple| fatlink_bitcode::Target { triple, command_line: b"" };
    let _ = fatlink_bitcode::retarget(input, target(module.triple()), target("spir64_gen"));
    module.symbols().for_each(|symbol| _ = module.unrolled_instruction_count(symbol));
    Module::parse(&module.to_bytes()).expect("our own output is read");
    let Ok(program) = Program::parse(input) else { return };
    let _ = (program.target(), program.spec_constants(), program.explain(|_| true));
    // Taken from the input, so that the fuzzer can steer the options.
    let choice = input.iter().fold(0, |all, byte| all ^ byte);
    let bit = |position: u8| choice >> position & 1 == 1;
    let options = Options {
        split: [SplitMode::Off, SplitMode::Source, SplitMode::Kernel][usize::from(choice) % 3],
        only_kernels: bit(2),
        image_dependencies: bit(3),
        spec_constants: Some(if bit(4) {
            SpecConstantMode::Native
        } else {
            SpecConstantMode::Emulation
        }),
        default_value_images: bit(5),
        argument_limits: ArgumentLimits { each: vec![8], all: bit(6).then_some(8) },
        emit: Emit {
            param_info: true,
            program_metadata: true,
            exported_symbols: true,
            imported_symbols: true,
            kernel_names: true,
            device_globals: true,
        },
        ..Options::default()
    };
    let Ok(split) = program.split(options) else { return };
    let _ = split.build(|image| {
        Module::parse(image.code).expect("our own image is read");
        Ok::<_, Error>(image.properties.to_text())
    });
}

/// As an object of either offload driver, and as what a driver prints under `-###`.
fn link_inputs(input: &[u8]) {
    let _ = fatlink_device_link::driver::Listing::parse(input);
    if let Ok(object) =
        fatlink_device_link::input::Object::parse(String::new(), input.to_vec().into())
    {
        _ = object.listed_symbols().count();
    }
}

/// An action's result, as a remote cache or a worker sends it.
fn results(input: &[u8]) {
    use fatlink_back_ends::{Action, ActionOutput, CommandLine, Folder, Kind, Tool};
    let Some(output) = ActionOutput::from_payload(input.to_vec()) else { return };
    assert_eq!(output.to_payload(), input);
    for kind in Kind::ALL {
        let command = CommandLine::new(Tool::new(kind.name()), Vec::new(), Folder::Empty);
        let action = Action { command, inputs: vec![output.file.clone()], label: String::new() };
        let _ = (action.check_output(&output.file), output.messages.naming(&action.names()));
    }
}

fn interpret(sets: &PropertySets) {
    thread_local!(static CONFIG: DeviceConfig = DeviceConfig::builtin());
    let needs = Requirements::from_properties(sets);
    CONFIG.with(|config| {
        for name in ["intel_gpu_pvc", "nvidia_gpu_sm_86"] {
            let verdict = config.get(name).expect("a built-in target").evaluate(&needs);
            verdict.unmet().iter().for_each(|unmet| drop(unmet.to_string()));
        }
    });
    let _ = SpecConstants::from_properties(sets);
}

fn properties(input: &[u8]) {
    let Ok(sets) = PropertySets::parse(&String::from_utf8_lossy(input)) else { return };
    assert_eq!(PropertySets::parse(&sets.to_text()).as_ref(), Ok(&sets));
    interpret(&sets);
}

fn table(input: &[u8]) {
    let Ok(table) = FileTable::parse(input) else { return };
    (0..=table.row_count()).for_each(|row| _ = table.cell(row, "Code"));
    FileTable::parse(&table.to_bytes()).expect("our own table is read");
}

fn descriptors(input: &[u8]) {
    let Ok(binary) = Binary::read(input) else { return };
    let _ = fatlink_image_format::HostCode::read(input, &binary);
    for image in &binary.images {
        let _ = (image.size(), image.content(), image.kernels().count(), image.is_placeholder());
        interpret(&image.properties());
    }
}

/// Takes two modules, one after the other. What is linked must be a run of whole instructions.
fn spirv_link(input: &[u8]) {
    let mut starts = input.chunks(4).skip(1);
    let Some(words) = starts.position(|word| input.starts_with(word)) else { return };
    let (module, library) = input.split_at(4 * (words + 1));
    if let Some(linked) = fatlink_image_format::spirv_link(module, library) {
        fatlink_image_format::SpirvModule::check(&linked).expect("our own module is read");
    }
}

fn containers(input: &[u8]) {
    use fatlink_image_format::{Image, embedded_spirv, kernel_code, spirv_fingerprints};
    let _ = (
        Content::identify(input),
        embedded_spirv(input),
        kernel_code(input),
        spirv_fingerprints(input),
    );
    let _ = Image::bare(input, PropertySets::default()).content();
    let _ = (fatlink_image_format::spirv_kernels(input), fatlink_image_format::check_whole(input));
    let _ = fatlink_image_format::fatbin_with_only(input, 0);
    let _ = fatlink_image_format::code_parts(input);
    let _ = fatlink_image_format::spirv_undefined_symbols(input);
}

/// A dry run edits the file and reads the result back. The input's last byte picks what is dropped.
fn shrink(input: &[u8]) {
    thread_local!(static CONFIG: std::sync::Arc<DeviceConfig> = DeviceConfig::builtin().into());
    let file = tempfile::NamedTempFile::new().expect("there is room for temporary files");
    std::fs::write(&file, input).expect("there is room for temporary files");
    let bit = |position: u8| input.last().is_some_and(|last| last >> position & 1 == 1);
    let options = fatlink_edit::Options {
        devices: Vec::from_iter(bit(0).then(|| "intel_gpu_dg1".to_owned())),
        native_only: bit(4),
        drop_spirv: bit(1),
        drop_debug_info: bit(2),
        compress: !bit(3),
        level: 1,
        release: Some(Default::default()),
    };
    CONFIG.with(|config| {
        let _ = fatlink_edit::shrink(file.path(), None, &options, config, &|_| {});
        let _ = fatlink_edit::prune(file.path(), file.path(), &["spir64".into()], config);
    });
}

/// A wheel, a binary or a baseline, through all that `audit` and `diff` do.
fn packages(input: &[u8]) {
    use fatlink_catalog::Inputs;
    use fatlink_inspect::{Build, Detail, audit, check, diff, usual_devices};
    static CONFIG: std::sync::LazyLock<std::sync::Arc<DeviceConfig>> =
        std::sync::LazyLock::new(|| DeviceConfig::builtin().into());
    let _ = check::Baseline::parse(input);
    let detail = Detail { fingerprints: true, ..audit::DETAIL };
    let inputs = Inputs::of_bytes("input".as_ref(), input.to_vec());
    let Ok(build) = inputs.and_then(|inputs| Build::read(&inputs, &CONFIG, detail)) else { return };
    let devices = Vec::from_iter(usual_devices(&[&build], &CONFIG).into_iter().take(2));
    let report = audit::audit(&build, &devices, None);
    assert_eq!(report.kinds.iter().map(|it| it.size).sum::<u64>(), report.size);
    assert!(!report.html(Default::default()).contains("<script"));
    let same = diff::diff(&build, &build, &devices, None);
    assert!(same.added.is_empty() && same.changed.is_empty());
}

/// Parts between zero bytes: the first is a response file, which may name the others by number.
fn options(input: &[u8]) {
    let files: Vec<_> = input.split(|&byte| byte == 0).collect();
    let read = |path: &std::path::Path| {
        let file = path.to_str().and_then(|name| files.get(name.parse::<usize>().ok()?));
        file.map(|text| text.to_vec()).ok_or_else(|| std::io::ErrorKind::NotFound.into())
    };
    let direct: Vec<OsString> =
        files.iter().map(|word| OsStr::from_bytes(word).to_owned()).collect();
    for arguments in syntax::expand_with(&["@0".into()], read).into_iter().chain([direct]) {
        if let Ok(syntax::Request::Run(flags)) = post_link::SYNTAX.parse(&arguments) {
            let _ = flags.settle().map(|flags| flags.prefix());
        }
    }
}

fn devices(input: &[u8]) {
    thread_local!(static BUILTIN: DeviceConfig = DeviceConfig::builtin());
    let _ = BUILTIN.with(DeviceConfig::clone).layer("fuzzed.yaml", input);
}
