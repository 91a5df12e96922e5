//! Cuts a rectangle into tiles of given areas, each as near a square as filling row by row allows.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tile {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// `sizes` are not zero, and the largest comes first.
pub fn tiles(sizes: &[u64], width: f64, height: f64) -> Vec<Tile> {
    let scale = width * height / sizes.iter().sum::<u64>() as f64;
    let areas = Vec::from_iter(sizes.iter().map(|&size| size as f64 * scale));
    let (mut tiles, mut free) = (Vec::new(), Tile { x: 0.0, y: 0.0, width, height });
    while tiles.len() < areas.len() {
        let (rest, side) = (&areas[tiles.len()..], free.width.min(free.height));
        let thickness = |count: usize| rest[..count].iter().sum::<f64>() / side;
        let worst_ratio = |count: usize| {
            let square = thickness(count).powi(2);
            (rest[0] / square).max(square / rest[count - 1])
        };
        let count = (1..rest.len())
            .find(|&count| worst_ratio(count + 1) > worst_ratio(count))
            .unwrap_or(rest.len());
        let (thickness, is_column, mut along) = (thickness(count), free.width >= free.height, 0.0);
        for length in rest[..count].iter().map(|area| area / thickness) {
            tiles.push(if is_column {
                Tile { y: free.y + along, width: thickness, height: length, ..free }
            } else {
                Tile { x: free.x + along, width: length, height: thickness, ..free }
            });
            along += length;
        }
        free = if is_column {
            Tile { x: free.x + thickness, width: free.width - thickness, ..free }
        } else {
            Tile { y: free.y + thickness, height: free.height - thickness, ..free }
        };
    }
    tiles
}

#[cfg(test)]
mod tests {
    use super::tiles;

    #[test]
    fn tiles_have_their_areas_and_stay_apart_and_inside() {
        let sizes = [900, 400, 300, 200, 100, 60, 39, 1];
        let all = tiles(&sizes, 200.0, 10.0);
        for (index, (tile, size)) in all.iter().zip(sizes).enumerate() {
            assert!((tile.width * tile.height - size as f64).abs() < 1e-6);
            assert!(tile.x + tile.width < 200.001 && tile.y + tile.height < 10.001);
            let is_before = |other: &super::Tile| {
                other.x + other.width < tile.x + 1e-6 || other.y + other.height < tile.y + 1e-6
            };
            assert!(all[..index].iter().all(is_before), "{all:?}");
        }
    }
}
