//! An audit as tables and lists, cut to fit one screen.

use fatlink_catalog::Outcome;
use indexmap::IndexMap;

use super::model::Audit;
use crate::sizes::Kind;
use fatlink_image_format::words::{bytes, count, join};
use fatlink_report::Align::{Left, Right};
use fatlink_report::Section;
use fatlink_report::{Cell, Style, Tone};

const MAX_REASONS: usize = 4;
const MAX_SPILLS: usize = 5;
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

    fn sections(&self, style: Style) -> [Section; 6] {
        let sizes = self.sizes_side_by_side(style.limit(MAX_SIZES));
        [
            self.coverage(),
            self.reasons(style, style.limit(MAX_REASONS)),
            self.unread(style.limit(MAX_REASONS)),
            sizes,
            self.spills(style, style.limit(MAX_SPILLS)),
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
        let rows = self.devices.iter().map(|device| {
            let tones = [Tone::Good, Tone::Plain, Tone::Attention, Tone::Attention];
            let counts = device.counts.all().into_iter().zip(tones).map(|(number, tone)| {
                Cell(number.to_string(), if number == 0 { Tone::Faint } else { tone })
            });
            let sizes = [device.native_bytes, device.jit_bytes].map(|size| {
                if size == 0 { Cell("-".into(), Tone::Faint) } else { bytes(size).into() }
            });
            [
                device.product.as_deref().unwrap_or("-").into(),
                Cell(device.device.clone(), Tone::Code),
            ]
            .into_iter()
            .chain(counts)
            .chain(sizes)
            .collect()
        });
        Section::new("Kernels on each device", &columns, rows, usize::MAX)
    }

    /// Devices that share a cause share a line. Kernels that do not run come first.
    pub(super) fn reasons(&self, style: Style, limit: usize) -> Section {
        let mut shared: IndexMap<_, Vec<_>> = IndexMap::new();
        for device in &self.devices {
            for kernels in &device.reasons {
                shared
                    .entry((kernels.outcome, &kernels.cause))
                    .or_default()
                    .push((device.label(), kernels));
            }
        }
        shared.sort_by_key(|&(outcome, _), devices| {
            std::cmp::Reverse((outcome, devices.iter().map(|(_, own)| own.kernels).sum::<usize>()))
        });
        let rows = shared.into_iter().map(|((outcome, cause), devices)| {
            let most = devices.iter().map(|(_, own)| own.kernels).max().unwrap_or_default();
            let up_to =
                if devices.iter().all(|(_, own)| own.kernels == most) { "" } else { "up to " };
            let places = match &devices[..] {
                [(first, _), rest @ ..] if rest.len() > 1 && limit != usize::MAX => {
                    format!("{first} and {} more", rest.len())
                }
                all => join(all.iter().map(|(label, _)| label), ", "),
            };
            let outcome = match outcome {
                Outcome::NoImage => "missing",
                Outcome::Unsupported => "unsupported",
                Outcome::Jit => "JIT",
                Outcome::Native => "in doubt",
            };
            let example = Cell(style.name(&devices[0].1.example), Tone::Code);
            vec![format!("{up_to}{most} {outcome} on {places}: {cause}. Example:").into(), example]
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
            self.kinds.iter().map(|kind| (kind.size, kind.kind.label().into())).collect(),
            self.targets.iter().map(|target| (target.size, code(&target.target))).collect(),
            self.templates
                .iter()
                .map(|template| (template.size.size, code(&template.template)))
                .collect(),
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

    pub(super) fn spills(&self, style: Style, limit: usize) -> Section {
        let rows = self.spills.iter().map(|spill| {
            let (target, kernel) = (
                Cell(spill.target.clone(), Tone::Code),
                Cell(style.name(&spill.kernel), Tone::Code),
            );
            vec![bytes(spill.spilled_bytes.into()).into(), spill.registers.into(), target, kernel]
        });
        let columns =
            [("SPILLED", Right), ("REGISTERS", Right), ("TARGET", Left), ("KERNEL", Left)];
        Section::new(
            format!("Registers spill in {}", count(self.spills.len(), "kernel")),
            &columns,
            rows,
            limit,
        )
    }

    pub(super) fn advice(&self) -> Section {
        let rows = self.advice.iter().map(|advice| {
            let command = advice.command.iter().map(|command| Cell(command.clone(), Tone::Code));
            [advice.text.as_str().into()].into_iter().chain(command).collect()
        });
        Section::new("What to do", &[], rows, usize::MAX)
    }
}
