//! An audit as a page: the coverage of each file on each device, and a treemap of sizes.

use super::{Audit, File};
use fatlink_catalog::Counts;
use fatlink_image_format::words::{bytes, count, join};
use fatlink_report::Align::{Left, Right};
use fatlink_report::Section;
use fatlink_report::html::{self, escape};
use fatlink_report::treemap::{Tile, tiles};

/// The class and the words for each of [`Counts::all`].
const OUTCOMES: [(&str, &str); 4] =
    [("native", "native"), ("jit", "JIT"), ("unsupported", "unsupported"), ("no-image", "missing")];
/// The treemap's size in pixels on a wide screen.
const WIDTH: f64 = 1240.0;
const HEIGHT: f64 = 620.0;
/// Templates that would get fewer pixels share one tile.
const MIN_TILE_AREA: f64 = 150.0;
/// The least width and height that has room for a name.
const LABELLED: (f64, f64) = (56.0, 34.0);
const MAX_ROWS: usize = 25;

impl Audit {
    pub fn html(&self, style: fatlink_report::Style) -> String {
        let titles =
            [("By kind", "KIND"), ("By target", "TARGET"), ("By kernel template", "TEMPLATE")];
        let sizes = self.sizes().into_iter().zip(titles).map(|(list, (title, column))| {
            let percent = |size| format!("{:.1}%", 100.0 * size as f64 / self.size.max(1) as f64);
            let rows = list
                .into_iter()
                .map(|(size, name)| vec![bytes(size).into(), percent(size).into(), name]);
            html::section(&Section::new(
                title,
                &[("BYTES", Right), ("SHARE", Right), (column, Left)],
                rows,
                style.limit(MAX_ROWS),
            ))
        });
        let body = [
            format!(
                "<h1>{}</h1>\n<p class=\"faint\">{}</p>\n",
                escape(&self.paths.join(", ")),
                escape(&self.totals())
            ),
            html::section(&self.advice()),
            html::section(&self.coverage()),
            html::section(&self.reasons(usize::MAX)),
            html::section(&self.unread(usize::MAX)),
            self.matrix(),
            self.treemap(),
            format!("<div class=\"columns\">\n{}</div>\n", join(sizes, "")),
        ];
        html::page(&format!("fatlink audit: {}", self.paths.join(", ")), &body.concat())
    }

    fn matrix(&self) -> String {
        let legend = OUTCOMES.map(|(class, words)| format!("<i class=\"key {class}\"></i>{words}"));
        let titles = self.devices.iter().map(|it| {
            format!(
                "<th title=\"{}\">{}</th>",
                escape(&it.device),
                escape(it.label()).replace('_', "_<wbr>")
            )
        });
        let rows = self.files.iter().filter(|file| file.kernel_count > 0).map(|file| {
            let (path, name) = (escape(&file.file), escape(base_name(file)));
            format!(
                "<tr><th title=\"{path}\"><code>{name}</code></th>{}</tr>\n",
                join(file.devices.iter().map(bar), "")
            )
        });
        format!(
            "<section>\n<h2>Coverage of each file</h2>\n<p>{}</p>\n<div class=\"scroll\"><table class=\"matrix\">\n<tr><th></th>{}</tr>\n{}</table></div>\n</section>\n",
            legend.concat(),
            join(titles, ""),
            join(rows, ""),
        )
    }

    fn treemap(&self) -> String {
        let files = Vec::from_iter(self.files.iter().filter(|file| file.size > 0));
        let places = tiles(&Vec::from_iter(files.iter().map(|file| file.size)), WIDTH, HEIGHT);
        let boxes = files.iter().zip(places).enumerate().map(|(index, (file, place))| {
            // Steps of the golden angle keep neighbours far apart in hue.
            let hue = (205 + index * 137) % 360;
            let title = escape(&format!("{} {}", base_name(file), bytes(file.size)));
            let label = if has_room(place) { format!("<b>{title}</b>") } else { String::new() };
            let position = position(place, WIDTH, HEIGHT);
            format!("<div class=\"file\" style=\"--hue:{hue};{position}\" title=\"{title}\">{label}<div>\n{}</div></div>\n", template_tiles(file, place))
        });
        format!(
            "<section>\n<h2>Where the bytes go</h2>\n<p class=\"faint\">Each file, and in it each kernel template. Point at a tile for its figures.</p>\n<div class=\"treemap\">\n{}</div>\n</section>\n",
            join(boxes, "")
        )
    }
}

fn base_name(file: &File) -> &str {
    file.file.rsplit('/').next().unwrap_or_default()
}

fn bar(counts: &Counts) -> String {
    let present = OUTCOMES.into_iter().zip(counts.all()).filter(|&(_, number)| number > 0);
    let parts = present
        .clone()
        .map(|((class, _), number)| format!("<i class=\"{class}\" style=\"flex:{number}\"></i>"));
    let words = present.map(|((_, words), number)| format!("{number}&nbsp;{words}"));
    format!("<td><div class=\"bar\">{}</div>{}</td>", join(parts, ""), join(words, " "))
}

fn has_room(tile: Tile) -> bool {
    tile.width >= LABELLED.0 && tile.height >= LABELLED.1
}

fn position(tile: Tile, width: f64, height: f64) -> String {
    let [x, y, width, height] =
        [tile.x / width, tile.y / height, tile.width / width, tile.height / height]
            .map(|it| 100.0 * it);
    format!("left:{x:.3}%;top:{y:.3}%;width:{width:.3}%;height:{height:.3}%")
}

fn template_tiles(file: &File, place: Tile) -> String {
    let least = (MIN_TILE_AREA / (place.width * place.height) * file.size as f64).max(1.0);
    let (large, small) =
        file.templates.split_at(file.templates.partition_point(|it| it.size.size as f64 >= least));
    let mut items =
        Vec::from_iter(large.iter().map(|it| (it.size.size, it.size.kernels, it.template.clone())));
    if let size @ 1.. = small.iter().map(|it| it.size.size).sum() {
        items.push((
            size,
            small.iter().map(|it| it.size.kernels).sum(),
            count(small.len(), "smaller template"),
        ));
        items.sort_by_key(|it| std::cmp::Reverse(it.0));
    }
    let places = tiles(&Vec::from_iter(items.iter().map(|it| it.0)), place.width, place.height);
    let boxes = items.iter().zip(places).map(|((size, kernels, name), tile)| {
        let title = escape(&format!("{name}: {}, {}", bytes(*size), count(*kernels, "kernel")));
        let last = escape(name.rsplit("::").next().unwrap_or_default());
        let label = if has_room(tile) {
            format!("<span>{last}<br>{}</span>", bytes(*size))
        } else {
            String::new()
        };
        format!(
            "<div class=\"tile\" style=\"{}\" title=\"{title}\">{label}</div>\n",
            position(tile, place.width, place.height)
        )
    });
    join(boxes, "")
}
