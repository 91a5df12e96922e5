//! An audit as a page: its sections, the coverage of each file on each device, and a treemap.

use fatlink_image_format::words::bytes;
use fatlink_report::Align::{Left, Right};
use fatlink_report::html::{self, Area, Matrix};
use fatlink_report::{Section, Style};

use super::model::Audit;

const MAX_ROWS: usize = 25;

impl Audit {
    pub fn html(&self, style: Style) -> String {
        let titles =
            [("By kind", "KIND"), ("By target", "TARGET"), ("By kernel template", "TEMPLATE")];
        let sizes = self.sizes().into_iter().zip(titles).map(|(list, (title, column))| {
            let percent = |size| format!("{:.1}%", 100.0 * size as f64 / self.size.max(1) as f64);
            let rows = list
                .into_iter()
                .map(|(size, name)| vec![bytes(size).into(), percent(size).into(), name]);
            Section::new(
                title,
                &[("BYTES", Right), ("SHARE", Right), (column, Left)],
                rows,
                style.limit(MAX_ROWS),
            )
        });
        let with_kernels = self.files.iter().filter(|file| file.kernel_count > 0);
        let matrix = Matrix {
            devices: self
                .devices
                .iter()
                .map(|device| (device.label(), device.device.as_str()))
                .collect(),
            files: with_kernels.map(|file| (file.file.as_str(), &file.devices[..])).collect(),
        };
        let files = self.files.iter().map(|file| {
            let templates = file.templates.iter().map(|own| Area {
                name: own.template.clone(),
                bytes: own.size.size,
                kernels: own.size.kernels,
            });
            (
                Area { name: file.file.clone(), bytes: file.size, kernels: file.kernel_count },
                templates.collect(),
            )
        });
        let body = [
            html::section(&self.advice()),
            html::section(&self.coverage()),
            html::section(&self.reasons(style, usize::MAX)),
            html::section(&self.unread(usize::MAX)),
            html::matrix(&matrix),
            html::treemap(&Vec::from_iter(files)),
            html::side_by_side(&Vec::from_iter(sizes)),
            html::section(&self.spills(style, style.limit(MAX_ROWS))),
        ];
        html::page("fatlink audit", &self.paths.join(", "), &self.totals(), &body)
    }
}
