//! Decides whether a file's runtime can decompress its images. It must be certain: one that cannot
//! takes the compressed bytes for code.

use fatlink_image_format::{Binary, BinaryKind, Image, Release, Releases};

use crate::host::objects;

/// Why the images must not be compressed, if so.
pub fn obstacle(bytes: &[u8], binary: &Binary, stated: Option<Release>) -> Option<String> {
    let cannot =
        |release: Release| format!("the runtime of DPC++ {release} cannot decompress images");
    if let Some(release) = stated {
        return (!release.decompresses).then(|| cannot(release));
    }
    let is_only_fatlink = !binary.links_sycl_runtime()
        && binary.needed.iter().any(|it| it.starts_with("libfatlink."));
    if is_only_fatlink || binary.images.iter().any(Image::is_compressed) {
        return None;
    }
    let allowed = binary.images.iter().fold(Releases::ALL, |all, image| all & image.releases());
    // A runtime is never older than a compiler that made part of the file.
    let newest_compiler = compilers(bytes, binary.kind).into_iter().max();
    let mut possible = allowed.iter().filter(|&release| Some(release) >= newest_compiler);
    match (possible.next(), possible.next_back()) {
        (Some(oldest), _) if oldest.decompresses => None,
        (Some(oldest), newest) if !newest.is_some_and(|it| it.decompresses) => Some(cannot(oldest)),
        (Some(oldest), _) if newest_compiler.is_some() => Some(format!("{}; if a later one will load it, pass --dpcpp-release", cannot(oldest))),
        _ => Some("the file does not tell whether its runtime can decompress images; pass --dpcpp-release".into()),
    }
}

/// The oldest release that each compiler named in `.comment` may be.
fn compilers(bytes: &[u8], kind: BinaryKind) -> Vec<Release> {
    let mut releases = Vec::new();
    for file in objects(bytes, kind) {
        let lines = file.named(".comment").flat_map(|(_, it)| it.data.split(|&byte| byte == 0));
        // Any clang may have compiled host code, so only Intel's own name counts.
        let intel = lines
            .filter_map(|line| str::from_utf8(line).ok())
            .filter(|it| it.contains("oneAPI DPC++"));
        releases.extend(intel.filter_map(|line| Releases::of_compiler(line).ok()?.iter().next()));
    }
    releases
}
