//! Why a kernel gets its verdict. These are values; `fatlink-report` has the words for each.

use fatlink_device_config::Unmet;
use fatlink_image_format::ReadError;

use crate::library::Code;
use crate::outcome::Outcome;

/// It names no kernel and no device, so that many can share one.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub cause: Cause,
    /// The targets of the kernel's images, sorted.
    pub targets_present: Vec<String>,
    /// What spoke against the images that were passed over, after the target of each.
    pub objections: Vec<(String, Objection)>,
    pub doubt: Option<Doubt>,
    pub hindrance: Option<Hindrance>,
}

/// What decides the verdict.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Native code for the device, under this target.
    Exact(String),
    /// Native code for this related target.
    Compatible(String),
    /// The driver compiles the SPIR-V for this target.
    Spirv(String),
    Ptx(String),
    /// The driver compiles the SPIR-V inside the native image for this target.
    EmbeddedSpirv(String),
    /// The driver does so although the native code for this target fits.
    Rebuilt(String, Rebuild),
    /// The driver compiles a module's PTX, which is for this target and has this version.
    ModulePtx(String, (u16, u16)),
    /// The driver links the inputs of a device link anew: cubins, or also PTX up to this version.
    Relinked(Option<(u16, u16)>),
    Unmet(Vec<Unmet>),
    NoImage,
    /// No kernel of the file's modules has code for the device.
    NothingInFile,
    /// Other kernels of the file's modules do have.
    ForOthers,
    /// A driver refused all that seemed to fit.
    RefusedByDriver,
    /// The image lists the kernel, and the GPU compiler left it out.
    LeftOut,
    Unresolved(Unresolved),
    /// The host code launches it, and no image lists it.
    NotListed,
}

/// Why Intel's GPU driver does not take a binary as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rebuild {
    Bindless,
    CachePolicy,
}

/// Why one image was passed over.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    Refused(Refusal),
    /// It was built for other values of the specialization constants.
    OtherConstants,
    /// What the driver said.
    Driver(String),
}

/// Why the rules do not let a device use an image.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Misfit(Misfit),
    Unmet(Vec<Unmet>),
    /// A placeholder, for a device that turns out to meet its requirements.
    NoCode,
    /// We cannot read the image. A driver still might.
    Unreadable(Damage),
    /// No usable image exports this symbol.
    MissingImport(String),
}

/// Why a device cannot load some code.
#[derive(Clone, Debug, PartialEq)]
pub enum Misfit {
    /// The code is for another device, which needs no further explanation.
    OtherDevice,
    /// The image seems to be for the device, and holds only these, each with its target.
    HoldsOnly(Vec<(Code, String)>),
    NothingLoadable,
    /// The driver would rebuild it, and there is no SPIR-V.
    NeedsSpirv(Rebuild),
    /// The device's compiler refuses this option.
    BuildOption(String),
    /// Its record is not for the SYCL runtime that its file needs.
    OtherRuntime,
    /// The PTX has this version, which is newer than the driver.
    NewerPtx(u16, u16),
    AmdSetting {
        name: &'static str,
        is_on: bool,
    },
    UnknownCpu,
    /// Both are values of `-march`.
    InstructionSet {
        needed: &'static str,
        offered: &'static str,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Damage {
    UnknownFormat,
    Code(ReadError),
    /// The message of the reader of specialization constants.
    Constants(String),
}

/// What is not known, and could still stop a kernel.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    Requirements,
    UnknownFormat,
    /// The driver does not list this version of SPIR-V.
    SpirvVersion(u8, u8),
    /// The binary names only a generation of GPUs.
    Generation,
    /// The binary has no SPIR-V, from which OpenCL would rebuild it.
    Bindless,
    /// The SYCL runtime crashes over the bfloat16 library if its disk cache is on.
    DiskCache,
    /// The device is not known to run this value of `-march`.
    InstructionSet(&'static str),
    Unresolved(Unresolved),
}

/// Why the SYCL runtime does worse than the images would allow.
#[derive(Clone, Debug, PartialEq)]
pub enum Hindrance {
    /// It takes any of several images, and not all are equally good.
    LinkOrder,
    /// It uses the image for this target on that device only.
    CompileTarget(String),
    /// It does not go on to the image for this target.
    NoSecondChoice(String),
}

/// A symbol that an image needs and no file of its process supplies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unresolved {
    /// The image asks the runtime for it.
    Import(String),
    /// The image declares it as if it were there.
    Undefined(String),
    /// The same, but the driver may have a function of that name.
    MaybeBuiltIn(String),
}

impl Unresolved {
    pub fn is_certain(&self) -> bool {
        !matches!(self, Self::MaybeBuiltIn(_))
    }
}

impl Cause {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Exact(_) | Self::Compatible(_) | Self::Relinked(None) => Outcome::Native,
            Self::Spirv(_)
            | Self::Ptx(_)
            | Self::EmbeddedSpirv(_)
            | Self::Rebuilt(..)
            | Self::ModulePtx(..)
            | Self::Relinked(Some(_)) => Outcome::Jit,
            Self::Unmet(_) => Outcome::Unsupported,
            Self::NoImage
            | Self::NothingInFile
            | Self::ForOthers
            | Self::RefusedByDriver
            | Self::LeftOut
            | Self::Unresolved(_)
            | Self::NotListed => Outcome::NoImage,
        }
    }
}

impl Reason {
    /// A symbol that no usable image exports, if that kept an image from use.
    pub fn missing_import(&self) -> Option<&str> {
        self.objections.iter().find_map(|(_, objection)| match objection {
            Objection::Refused(Refusal::MissingImport(symbol)) => Some(symbol.as_str()),
            _ => None,
        })
    }
}

impl From<Cause> for Reason {
    fn from(cause: Cause) -> Self {
        Self {
            cause,
            targets_present: Vec::new(),
            objections: Vec::new(),
            doubt: None,
            hindrance: None,
        }
    }
}
