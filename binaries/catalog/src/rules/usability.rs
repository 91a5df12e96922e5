//! All of an image that a device could ever be given, for those who want to remove the rest.

use super::assess::assess;
use super::fit::fit;
use super::intel;
use super::runtime::Runtime;
use crate::device::{Description, at_stepping};
use crate::library::{Code, Form, Image};
use crate::reason::{Rebuild, Refusal};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Usability {
    OtherDevice,
    /// The image is for the device, which does not meet its requirements, or it is a placeholder.
    Unsupported,
    /// An image that we cannot read is usable, with every member.
    Usable {
        /// Every member that some stepping of the device loads as it is.
        native: Vec<usize>,
        /// Whether some stepping has no such member or rebuilds it, and so compiles the image's SPIR-V or PTX.
        jit: bool,
    },
}

/// Holds under either [`Runtime`], and ignores imports and the kernels' other images.
pub fn usability(image: &Image, device: &Description) -> Usability {
    let stepping = |&version| Description {
        entry: at_stepping(device.entry.clone(), version),
        ..device.clone()
    };
    let steppings: Vec<_> = device.entry.ip_versions.iter().map(stepping).collect();
    let members = image.members().iter().flatten().flat_map(|members| &members.codes);
    let binaries: Vec<_> =
        members.enumerate().filter(|member| member.1.form() == Form::Native).collect();
    let (mut native, mut jit, mut is_unsupported) = (Vec::new(), false, false);
    for device in steppings.iter().chain([device]) {
        let answers = |form| {
            [Runtime::Sycl, Runtime::Fatlink].map(|runtime| assess(image, form, device, runtime))
        };
        let [own, portable, embedded] = Form::ALL.map(answers);
        for refusal in [&own, &portable, &embedded]
            .into_iter()
            .flatten()
            .filter_map(|answer| answer.as_ref().err())
        {
            match refusal {
                Refusal::Unreadable(_) => {
                    return Usability::Usable {
                        native: binaries.iter().map(|binary| binary.0).collect(),
                        jit: true,
                    };
                }
                Refusal::Unmet(_) | Refusal::NoCode => is_unsupported = true,
                Refusal::Misfit(_) | Refusal::MissingImport(_) => {}
            }
        }
        if let Some(best) = own.iter().flatten().next() {
            native.push(best.member);
            jit |= best.fit.rebuild.is_some();
            native.extend(
                binaries
                    .iter()
                    .filter(|binary| fit(binary.1, device).is_ok())
                    .map(|binary| binary.0),
            );
        } else {
            jit |= portable.iter().chain(&embedded).any(Result::is_ok);
        }
    }
    native.sort_unstable();
    native.dedup();
    match (jit || !native.is_empty(), is_unsupported) {
        (true, _) => Usability::Usable { native, jit },
        (false, true) => Usability::Unsupported,
        (false, false) => Usability::OtherDevice,
    }
}

/// The positions of an image's members of one form that `device` can load.
pub fn fitting_members(image: &Image, form: Form, device: &Description) -> Vec<usize> {
    let codes = image.members().iter().flatten().flat_map(|members| &members.codes);
    let fitting =
        codes.enumerate().filter(|(_, code)| code.form() == form && fit(code, device).is_ok());
    fitting.map(|(member, _)| member).collect()
}

/// Why the device's driver, with no setting of the user's, needs the SPIR-V beside the image's binary
/// for that device. Either of its interfaces counts.
pub fn rebuilt_by_default(image: &Image, device: &Description) -> Option<Rebuild> {
    let mut codes = image.members().iter().flatten().flat_map(|members| &members.codes);
    codes.find_map(|code| match code {
        Code::IntelGpu(binary) if binary.spirv_bytes.is_some() && fit(code, device).is_ok() => {
            intel::rebuild(binary, true)
        }
        _ => None,
    })
}
