//! Files as rectangles, and in each its kernel templates, with areas that follow their bytes.

use std::cmp::Reverse;

use fatlink_image_format::words::{bytes, count, escape};
use maud::{Markup, html};

use super::page::base_name;
use super::tiles::{Tile, tiles};

/// In pixels, on a wide screen.
const WHOLE: Tile = Tile { x: 0.0, y: 0.0, width: 1240.0, height: 620.0 };
/// Templates that would get fewer pixels share one tile.
const MIN_TILE_AREA: f64 = 150.0;
/// The least width and height that has room for a name.
const LABELLED: (f64, f64) = (56.0, 34.0);

#[derive(Clone)]
pub struct Area {
    pub name: String,
    pub bytes: u64,
    pub kernels: usize,
}

/// Takes each file with its templates. In both, the largest comes first.
pub fn treemap(files: &[(Area, Vec<Area>)]) -> Markup {
    let files = &files[..files.partition_point(|(file, _)| file.bytes > 0)];
    let places =
        tiles(&Vec::from_iter(files.iter().map(|(file, _)| file.bytes)), WHOLE.width, WHOLE.height);
    html! {
        section {
            h2 { "Where the bytes go" }
            p.faint { "Each file, and in it each kernel template. Point at a tile for its figures." }
            .treemap {
                @for (index, ((file, templates), place)) in files.iter().zip(places).enumerate() {
                    @let title = format!("{} {}", base_name(&file.name), bytes(file.bytes));
                    // Steps of the golden angle keep neighbours far apart in hue.
                    .file style={ "--hue:" ((205 + index * 137) % 360) ";" (position(place, WHOLE)) } title=(title) {
                        @if has_room(place) { b { (title) } }
                        div { (template_tiles(file, templates, place)) }
                    }
                }
            }
        }
    }
}

fn template_tiles(file: &Area, templates: &[Area], place: Tile) -> Markup {
    let least = (MIN_TILE_AREA / (place.width * place.height) * file.bytes as f64).max(1.0);
    let (large, small) =
        templates.split_at(templates.partition_point(|template| template.bytes as f64 >= least));
    let mut areas = large.to_vec();
    if let bytes @ 1.. = small.iter().map(|template| template.bytes).sum() {
        let kernels = small.iter().map(|template| template.kernels).sum();
        areas.push(Area { name: count(small.len(), "smaller template"), bytes, kernels });
        areas.sort_by_key(|area| Reverse(area.bytes));
    }
    let places =
        tiles(&Vec::from_iter(areas.iter().map(|area| area.bytes)), place.width, place.height);
    html! {
        @for (area, tile) in areas.iter().zip(places) {
            @let (name, size) = (escape(&area.name), bytes(area.bytes));
            .tile style=(position(tile, place)) title={ (name) ": " (size) ", " (count(area.kernels, "kernel")) } {
                @if has_room(tile) { span { (name.rsplit("::").next().unwrap_or_default()) br; (size) } }
            }
        }
    }
}

fn has_room(tile: Tile) -> bool {
    tile.width >= LABELLED.0 && tile.height >= LABELLED.1
}

fn position(tile: Tile, within: Tile) -> String {
    let shares = [
        tile.x / within.width,
        tile.y / within.height,
        tile.width / within.width,
        tile.height / within.height,
    ];
    let [x, y, width, height] = shares.map(|share| 100.0 * share);
    format!("left:{x:.3}%;top:{y:.3}%;width:{width:.3}%;height:{height:.3}%")
}
