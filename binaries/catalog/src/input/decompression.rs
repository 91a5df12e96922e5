//! Decides whether a file's runtime can decompress its images. It must be certain: one that cannot
//! takes the compressed bytes for code.

use fatlink_image_format::words::count;
use fatlink_image_format::{Binary, Image, Release, Releases, names};

/// The oldest runtime that may load a file.
#[derive(Clone, Default)]
pub struct Decompression {
    /// `None` if nothing tells.
    oldest: Option<Release>,
    /// Whether a later runtime may be the only one that will.
    is_inferred: bool,
}

impl Decompression {
    pub fn of(binary: &Binary, stated: Option<Release>) -> Self {
        let needs_fatlink = binary.needed.iter().any(|name| name.starts_with("libfatlink."));
        let fatlink = (needs_fatlink && !binary.links_sycl_runtime()).then_some(Release::NEWEST);
        if let Some(release) = stated.or(fatlink) {
            return Self { oldest: Some(release), is_inferred: false };
        }
        // A runtime is never older than a compiler that made part of the file.
        let compiler = binary.compiler;
        let has_compressed = binary.images.iter().any(Image::is_compressed);
        let allowed = binary.images.iter().fold(Releases::ALL, |all, image| all & image.releases());
        let possible = |release: &Release| {
            Some(*release) >= compiler && (release.decompresses || !has_compressed)
        };
        let possible: Vec<_> = allowed.iter().filter(possible).collect();
        let agree = possible.iter().all(|release| release.decompresses == possible[0].decompresses);
        let oldest = if agree || compiler.is_some() { possible.first().copied() } else { None };
        Self { oldest, is_inferred: true }
    }

    /// Whether that runtime takes the image compressed.
    pub fn takes(&self, image: &Image) -> bool {
        self.oldest.is_some_and(|release| {
            release.links_compressed_images || release.decompresses && !is_linked_at_run_time(image)
        })
    }

    /// Why some of `images` are not compressed, if so.
    pub fn obstacle(&self, images: &[Image]) -> Option<String> {
        let left =
            images.iter().filter(|image| !image.is_compressed() && !self.takes(image)).count();
        let why = match self.oldest {
            _ if left == 0 => return None,
            None => "nothing is compressed: the file does not tell whether its runtime can decompress images".into(),
            Some(release) if !release.decompresses => {
                format!("nothing is compressed: the runtime of DPC++ {release} cannot decompress images")
            }
            Some(release) => format!(
                "the runtime of DPC++ {release} cannot link compressed images, which leaves {} uncompressed",
                count(left, "image")
            ),
        };
        let cure = if self.is_inferred {
            "; --dpcpp-release names the oldest runtime that will load it"
        } else {
            ""
        };
        Some(why + cure)
    }
}

/// The runtime links such an image with others, perhaps of other files.
pub fn is_linked_at_run_time(image: &Image) -> bool {
    let properties = image.properties();
    let sets = [names::EXPORTED_SYMBOLS, names::IMPORTED_SYMBOLS, names::VIRTUAL_FUNCTIONS];
    sets.iter().any(|set| properties.set(set).is_some_and(|keys| !keys.is_empty()))
}
