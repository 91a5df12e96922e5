//! Errors, batches, the fallback setting and imports.

use std::sync::{Arc, Mutex};

use fatlink_image_format::{PropertyValue, names};
use fatlink_image_selector::{Device, ErrorKind, Fallback, Selector};

use crate::made_up::*;

#[test]
fn an_unsupported_kernel_names_every_requirement_that_is_not_met() {
    let sub_group = PropertyValue::U32(16);
    let image = nvidia("50").needs(&["fp16"]).labelled("nvidia_gpu_sm_50").placeholder();
    let image = image.with(names::DEVICE_REQUIREMENTS, "reqd_sub_group_size", sub_group);
    let error = selector(&[image]).select(KERNEL, &device("nvidia_gpu_sm_50"), None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_eq!((error.kernel(), error.device()), (Some(KERNEL), Some("nvidia_gpu_sm_50")));
    let unmet: Vec<_> = error.unmet_requirements().collect();
    assert_eq!(unmet, ["aspect::fp16", "sub-group size 16 (the device has 32)"]);

    let selector = selector(&[intel("dg1").needs(&["fp64"]).placeholder()]);
    assert_eq!(
        selector.select(KERNEL, &device("intel_gpu_dg1"), None).unwrap_err().to_string(),
        "Kernel K uses aspect::fp64, which this device does not support (intel_gpu_dg1)"
    );
}

#[test]
fn a_missing_image_names_the_kernel_the_device_and_the_targets() {
    let selector = selector(&[nvidia("86"), intel("pvc")]);
    let error = |kernel| selector.select(kernel, &device("nvidia_gpu_sm_80"), None).unwrap_err();
    let rest =
        "has no image for nvidia_gpu_sm_80; targets present: intel_gpu_pvc, nvidia_gpu_sm_86";
    assert_eq!(error(KERNEL).to_string(), format!("Kernel K {rest}"));
    assert_eq!(
        error("typo").to_string(),
        format!("Kernel typo {rest}; no image has a kernel of this name")
    );
}

#[test]
fn a_batch_returns_every_failure_at_once() {
    let selector = selector(&[
        spirv().kernels(&["a"]),
        spirv().kernels(&["b"]).needs(&["fp64"]),
        nvidia("90").kernels(&["a"]),
    ]);
    let devices = ["intel_gpu_dg1", "nvidia_gpu_sm_90"].map(device);
    let errors = selector.select_all(&["a", "b"], &devices, None).unwrap_err();
    let errors: Vec<_> =
        errors.iter().map(|it| (it.kernel().unwrap(), it.device().unwrap(), it.kind())).collect();
    assert_eq!(
        errors,
        [
            ("b", "intel_gpu_dg1", ErrorKind::Unsupported),
            ("b", "nvidia_gpu_sm_90", ErrorKind::NoImage)
        ]
    );
    let choices = selector.select_all(&["a"], &devices, None).unwrap();
    assert_eq!(
        Vec::from_iter(choices.iter().map(|it| it.target())),
        ["spir64", "nvidia_gpu_sm_90"]
    );
}

#[test]
fn the_fallback_is_reported_once_or_forbidden() {
    let (native, later) = (device("nvidia_gpu_sm_86"), device("nvidia_gpu_sm_90"));
    let reports = |fallback| {
        let (mut selector, lines) = (selector(&[nvidia("86")]), Arc::new(Mutex::new(Vec::new())));
        let sink = Arc::clone(&lines);
        selector.set_reporter(move |line| sink.lock().unwrap().push(line.to_owned()));
        selector.set_fallback(fallback);
        for device in [&native, &later, &later] {
            selector.select(KERNEL, device, None).unwrap();
        }
        lines.lock().unwrap().clone()
    };
    let jit = "Kernel K on nvidia_gpu_sm_90: JIT from PTX for nvidia_gpu_sm_86, as no native code \
               fits; targets present: nvidia_gpu_sm_86";
    assert!(reports(Fallback::Allow).is_empty());
    assert_eq!(reports(Fallback::Warn), [format!("warning: {jit}")]);
    let exact = "trace: Kernel K on nvidia_gpu_sm_86: native code for nvidia_gpu_sm_86";
    assert_eq!(reports(Fallback::Trace), [exact.to_owned(), format!("trace: {jit}")]);

    let mut selector = selector(&[nvidia("86")]);
    assert!(selector.is_compatible(KERNEL, &later, None));
    selector.set_fallback(Fallback::Forbid);
    assert!(selector.is_compatible(KERNEL, &native, None));
    assert!(!selector.is_compatible(KERNEL, &later, None));
    assert_eq!(
        selector.select(KERNEL, &later, None).unwrap_err().kind(),
        ErrorKind::FallbackForbidden
    );
}

#[test]
fn an_image_is_compatible_only_if_all_that_it_imports_is() {
    let one = || PropertyValue::U32(1);
    let imports = |image: MadeUp, name| image.with(names::IMPORTED_SYMBOLS, name, one());
    let exports = |name| spirv().kernels(&[name]).with(names::EXPORTED_SYMBOLS, name, one());
    let cycle = [
        imports(spirv(), "f"),
        imports(exports("f"), "g"),
        imports(exports("g").needs(&["fp64"]), "f"),
    ];
    let on_gpu = |name| selector(&cycle).select(KERNEL, &device(name), None);
    assert!(on_gpu("intel_gpu_pvc").is_ok());
    let error = on_gpu("intel_gpu_dg1").unwrap_err();
    assert_eq!(Vec::from_iter(error.unmet_requirements()), ["aspect::fp64"]);
    let error = selector(&cycle[..2]).select(KERNEL, &device("intel_gpu_pvc"), None);
    let error = error.unwrap_err().to_string();
    assert!(
        error.ends_with("the spir64 image imports g, which no usable image exports"),
        "{error}"
    );
    assert_eq!(selector(&cycle).kernels(), [KERNEL]);
}

#[test]
fn wrong_input_is_named() {
    let object = object(&[spirv()]);
    for length in [0, 3, 70, object.len() - 1] {
        let error = Selector::from_bytes("cut.o", object[..length].to_vec()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadInput);
        assert!(error.to_string().starts_with("cut.o: offset "), "{error}");
    }
    assert_eq!(Selector::open("/no/such/file").unwrap_err().kind(), ErrorKind::BadInput);
    assert!(Device::named("intel_gpu_pcv").unwrap_err().to_string().contains("intel_gpu_pvc"));
    assert!(Device::named("intel_gpu_pvc:xnack+").is_err());
    let error = selector(&[spirv()]).load(KERNEL, &device("intel_gpu_pvc"), None).unwrap_err();
    assert!(error.to_string().contains("only a probed device loads code"), "{error}");
}
