//! The template or function that a kernel comes from, read from the start of its mangled name.
//! Demangling every name of a large library would take longer than all the rest of an audit.

/// The SYCL headers make a second kernel around the user's, whose name follows one of these.
const WRAPPERS: [&str; 4] = [
    "N4sycl3_V16detail19__pf_kernel_wrapperI",
    "N4sycl3_V16detail18RoundedRangeKernelINS0_4itemILi1ELb1EEELi1E",
    "N4sycl3_V16detail18RoundedRangeKernelINS0_4itemILi2ELb1EEELi2E",
    "N4sycl3_V16detail18RoundedRangeKernelINS0_4itemILi3ELb1EEELi3E",
];

/// Ends the launcher through which all of CUTLASS's kernels go, in `compat` or `syclcompat`.
const CUTLASS_LAUNCHER: &str =
    "12experimental6detail13KernelFunctorIXadL_ZN7cutlass13device_kernelI";

/// Such as `ns::Gemm` for `ns::Gemm<float, 8>`, and `ns::run` for a lambda in `ns::run<int>()`.
pub(crate) fn template(kernel: &str) -> String {
    let Some(name) = kernel.strip_prefix("_ZTS").or(kernel.strip_prefix("_Z")) else {
        return kernel.to_owned();
    };
    let through_cutlass = ["N6compat", "N10syclcompat"]
        .iter()
        .find_map(|start| name.strip_prefix(start)?.strip_prefix(CUTLASS_LAUNCHER));
    // After the launcher, the mangling refers back to its namespace by number.
    let through_cutlass = through_cutlass.map(|rest| rest.replacen("NS3_", "N7cutlass", 1));
    let wrapped = WRAPPERS.iter().find_map(|wrapper| name.strip_prefix(wrapper));
    let inner = through_cutlass.as_deref().or(wrapped).and_then(leading_name);
    match inner.or_else(|| leading_name(name)) {
        Some((own, arguments)) => launched_function(&own, arguments).unwrap_or(own),
        None => kernel.to_owned(),
    }
}

/// Code that was ported from CUDA passes its kernel to a launcher, as a template's first argument
/// or to a template that is named for launching.
fn launched_function(template: &str, arguments: &str) -> Option<String> {
    const FUNCTION_ADDRESS: &str = "XadL_Z";
    let arguments = arguments.strip_prefix('I')?;
    let function = if template.to_ascii_lowercase().contains("launch") {
        arguments.split_once(FUNCTION_ADDRESS)?.1
    } else {
        arguments.trim_start_matches("TnDa").strip_prefix(FUNCTION_ADDRESS)?
    };
    leading_name(function).map(|(name, _)| name)
}

/// With the rest of the mangling.
fn leading_name(mangled: &str) -> Option<(String, &str)> {
    let outermost = mangled.trim_start_matches('Z');
    let nested =
        outermost.strip_prefix('N').map(|rest| rest.trim_start_matches(['r', 'V', 'K', 'R', 'O']));
    let (mut rest, mut parts) = (nested.unwrap_or(outermost), Vec::new());
    if let Some(after) = rest.strip_prefix("St") {
        (rest, parts) = (after, vec!["std"]);
    }
    while let Some((part, after)) = identifier(rest.strip_prefix('L').unwrap_or(rest)) {
        parts.extend((!part.starts_with("_GLOBAL__N")).then_some(part));
        rest = after;
        if nested.is_none() {
            break;
        }
    }
    (!parts.is_empty()).then(|| (parts.join("::"), rest))
}

/// A length, then that many characters.
fn identifier(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|character: char| !character.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::template;

    #[test]
    fn instances_lambdas_and_wrappers_fall_under_their_template() {
        for (kernel, expected) in [
            ("_ZTS4StepILi3EE", "Step"),
            ("_ZTSN2ns12_GLOBAL__N_14GemmIfLi8EEE", "ns::Gemm"),
            ("_ZTSZZN2nsL3runIiEEvvENKUlvE_clEvEUlvE_", "ns::run"),
            ("_ZTSZ4main5ParamEUlvE_", "main"),
            ("_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI4StepILi1EEEE", "Step"),
            (
                "_ZTSN4sycl3_V16detail19__pf_kernel_wrapperINS1_1KEEE",
                "sycl::_V1::detail::__pf_kernel_wrapper",
            ),
            (
                "_ZTSN6compat12experimental6detail13KernelFunctorIXadL_ZN7cutlass13device_kernelINS3_4gemm4GemmIfEEEEvvEEEE",
                "cutlass::gemm::Gemm",
            ),
            ("_ZTSZZL5startIXadL_ZL6attendILi8EEvPfEEEvvENKUlvE_clEvEUlvE_", "attend"),
            ("_ZTSZ10launch_allILi4EXadL_ZN2ns4stepEPfEEEvvEUlvE_", "ns::step"),
            ("_ZTSZ7productILi4EXadL_Z3dotPfEEEvvEUlvE_", "product"),
            ("saxpy", "saxpy"),
            ("_ZTS99x", "_ZTS99x"),
        ] {
            assert_eq!(template(kernel), expected);
        }
    }
}
