//! What single kernels require beyond their image. An unsplit image states no size that only some
//! of its kernels have.

use fatlink_image_format::{self as format, Requirements, StatedSizes, names, stated_sizes};

/// Each kernel that requires more than its image, with only those sizes. `None` if nothing tells.
pub type OwnNeeds = Option<Vec<(String, Requirements)>>;

pub fn own_needs(image: &format::Image, code: &[u8]) -> OwnNeeds {
    let mut all = stated_sizes(code).or_else(|| in_program_metadata(image))?;
    all.retain(|sizes| !sizes.work_group.is_empty() || sizes.sub_group.is_some());
    if all.is_empty() {
        return Some(Vec::new());
    }
    let shared = image.requirements();
    let own = |sizes: StatedSizes| {
        let needs = Requirements {
            work_group_size: if shared.work_group_size.is_empty() {
                sizes.work_group
            } else {
                Vec::new()
            },
            sub_group_size: if shared.sub_group_size.is_none() && !shared.esimd {
                sizes.sub_group
            } else {
                None
            },
            ..Requirements::default()
        };
        (needs != Requirements::default()).then(|| (sizes.kernel.into_owned(), needs))
    };
    Some(all.into_iter().filter_map(own).collect())
}

fn in_program_metadata<'a>(image: &format::Image) -> Option<Vec<StatedSizes<'a>>> {
    let stated =
        image.property_set(names::PROGRAM_METADATA).into_iter().filter_map(|(key, value)| {
            Some(StatedSizes {
                kernel: key.strip_suffix("@reqd_work_group_size")?.to_owned().into(),
                work_group: value.as_array()?.u32s().map(u64::from).collect(),
                sub_group: None,
            })
        });
    Some(Vec::from_iter(stated)).filter(|stated| !stated.is_empty())
}
