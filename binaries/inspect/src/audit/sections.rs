//! An audit as tables and lists, cut to fit one screen.

use indexmap::IndexMap;

use super::Audit;
use crate::sizes::Kind;
use fatlink_image_format::words::{bytes, count, join};
use fatlink_report::Align::{Left, Right};
use fatlink_report::Section;
use fatlink_report::{Cell, Style, Tone};

const MAX_REASONS: usize = 4;
const MAX_SIZES: usize = 6;

impl Kind {
    fn label(self) -> &'static str {
        match self {
            Self::MachineCode => "machine code",
            Self::PortableCode => "SPIR-V or PTX",
            Self::PortableCopies => "SPIR-V or IR copies",
            Self::Metadata => "metadata",
            Self::DebugInfo => "debug info",
            Self::Duplicates => "duplicates",
        }
    }
}

impl Audit {
    pub fn text(&self, style: Style) -> String {
        fatlink_report::text(&self.headline(), &self.sections(style), style)
    }

    pub fn markdown(&self, style: Style) -> String {
        fatlink_report::markdown(&self.headline(), &self.sections(style))
    }

    fn sections(&self, style: Style) -> [Section; 5] {
        let sizes = self.sizes_side_by_side(style.limit(MAX_SIZES));
        [
            self.coverage(),
            self.reasons(style.limit(MAX_REASONS)),
            self.unread(style.limit(MAX_REASONS)),
            sizes,
            self.advice(),
        ]
    }

    pub(super) fn headline(&self) -> String {
        format!("{}: {}", self.paths.join(", "), self.totals())
    }

    pub(super) fn totals(&self) -> String {
        let (kernels, files) =
            (count(self.kernel_count, "kernel"), count(self.files.len(), "file"));
        format!("{kernels} and {} of device code in {files}", bytes(self.size))
    }

    pub(super) fn coverage(&self) -> Section {
        let columns = [
            ("GPU", Left),
            ("TARGET", Left),
            ("NATIVE", Right),
            ("JIT", Right),
            ("UNSUPPORTED", Right),
            ("MISSING", Right),
            ("LOADS", Right),
            ("COMPILES", Right),
        ];
        let rows = self.devices.iter().map(|it| {
            let tones = [Tone::Good, Tone::Plain, Tone::Attention, Tone::Attention];
            let counts = it.counts.all().into_iter().zip(tones).map(|(number, tone)| {
                Cell(number.to_string(), if number == 0 { Tone::Faint } else { tone })
            });
            let sizes = [it.native_bytes, it.jit_bytes].map(|size| {
                if size == 0 { Cell("-".into(), Tone::Faint) } else { bytes(size).into() }
            });
            [it.product.as_deref().unwrap_or("-").into(), Cell(it.device.clone(), Tone::Code)]
                .into_iter()
                .chain(counts)
                .chain(sizes)
                .collect()
        });
        Section::new("Kernels on each device", &columns, rows, usize::MAX)
    }

    /// Devices that share a reason share a line. Kernels that do not run come first.
    pub(super) fn reasons(&self, limit: usize) -> Section {
        let mut shared: IndexMap<_, Vec<_>> = IndexMap::new();
        for device in &self.devices {
            for it in &device.reasons {
                let reason = it.reason.replace(&format!(" ({})", device.device), "");
                let key = (it.outcome, reason.replace(&device.device, "the device"));
                shared.entry(key).or_default().push((device.label(), it.kernels));
            }
        }
        let rank =
            |outcome| ["no-image", "unsupported", "jit"].iter().rev().position(|&it| it == outcome);
        shared.sort_by_key(|(outcome, _), devices| {
            std::cmp::Reverse((rank(*outcome), devices.iter().map(|it| it.1).sum::<usize>()))
        });
        let rows = shared.into_iter().map(|((outcome, reason), devices)| {
            let most = devices.iter().map(|it| it.1).max().unwrap_or_default();
            let up_to = if devices.iter().all(|it| it.1 == most) { "" } else { "up to " };
            let places = match &devices[..] {
                [first, rest @ ..] if rest.len() > 1 && limit != usize::MAX => {
                    format!("{} and {} more", first.0, rest.len())
                }
                all => join(all.iter().map(|it| it.0), ", "),
            };
            // The line has said that much.
            let reason = reason.strip_prefix("JIT ").unwrap_or(&reason);
            let reason = reason.split("; targets present").next().unwrap_or_default();
            let (outcome, subject) = match outcome {
                "no-image" => ("missing", "each "),
                "unsupported" => (outcome, "each "),
                "jit" => ("JIT", ""),
                _ => ("in doubt", ""),
            };
            vec![format!("{up_to}{most} {outcome} on {places}: {subject}{reason}").into()]
        });
        Section::new("Why", &[], rows, limit)
    }

    pub(super) fn unread(&self, limit: usize) -> Section {
        let rows =
            self.unread.iter().map(|code| vec![format!("{}: {}", code.file, code.reason).into()]);
        Section::new("Not counted", &[], rows, limit)
    }

    /// By kind, by target and by template: a size and a name each.
    pub(super) fn sizes(&self) -> [Vec<(u64, Cell)>; 3] {
        let code = |name: &str| Cell(name.to_owned(), Tone::Code);
        [
            self.kinds.iter().map(|it| (it.size, it.kind.label().into())).collect(),
            self.targets.iter().map(|it| (it.size, code(&it.target))).collect(),
            self.templates.iter().map(|it| (it.size.size, code(&it.template))).collect(),
        ]
    }

    fn sizes_side_by_side(&self, limit: usize) -> Section {
        let lists = self.sizes();
        let rows = (0..lists.iter().map(Vec::len).max().unwrap_or_default()).map(|row| {
            let pair = |list: &Vec<(u64, Cell)>| {
                list.get(row).map_or(["".into(), "".into()], |(size, name)| {
                    [bytes(*size).into(), name.clone()]
                })
            };
            lists.iter().flat_map(pair).collect()
        });
        let columns = [
            ("BYTES", Right),
            ("KIND", Left),
            ("BYTES", Right),
            ("TARGET", Left),
            ("BYTES", Right),
            ("TEMPLATE", Left),
        ];
        Section::new("Where the bytes go", &columns, rows, limit)
    }

    pub(super) fn advice(&self) -> Section {
        let rows = self.advice.iter().map(|it| {
            let command = it.command.iter().map(|command| Cell(command.clone(), Tone::Code));
            [it.text.as_str().into()].into_iter().chain(command).collect()
        });
        Section::new("What to do", &[], rows, usize::MAX)
    }
}
